"""mpi4py_driver.py MODULE [Class.test...]

Runs one module of mpi4py's suite on a rank, and records its skips in rank-N.json. The tests named
after the module must fail.
"""

import importlib
import json
import sys
import unittest
from pathlib import Path

from mpi4py import MPI


def expect_failure(module: object, name: str) -> None:
    class_name, test = name.split(".")
    owner = getattr(module, class_name)
    setattr(owner, test, unittest.expectedFailure(getattr(owner, test)))


def main(path: Path, failing: list[str]) -> None:
    sys.path[0] = str(path.parent)
    module = importlib.import_module(path.stem)
    for name in failing:
        expect_failure(module, name)
    tests = unittest.defaultTestLoader.loadTestsFromModule(module)
    # The other ranks would wait for ever on one that has failed.
    result = unittest.TextTestRunner(verbosity=0, failfast=True).run(tests)
    if not result.wasSuccessful():
        MPI.COMM_WORLD.Abort(1)
    skips = [f"{test.id()}: {why}" for test, why in result.skipped]
    report = {"ran": result.testsRun, "skips": skips}
    Path(f"rank-{MPI.COMM_WORLD.rank}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
