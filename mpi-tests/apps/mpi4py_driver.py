"""Runs one module of mpi4py's suite on a rank, and records its skips in rank-N.json."""

import json
import sys
import unittest
from pathlib import Path

from mpi4py import MPI

if __name__ == "__main__":
    module = Path(sys.argv[1])
    sys.path[0] = str(module.parent)
    tests = unittest.defaultTestLoader.loadTestsFromName(module.stem)
    # The other ranks would wait for ever on one that has failed.
    result = unittest.TextTestRunner(verbosity=0, failfast=True).run(tests)
    if not result.wasSuccessful():
        MPI.COMM_WORLD.Abort(1)
    report = {
        "ran": result.testsRun,
        "skips": [f"{test.id()}: {why}" for test, why in result.skipped],
    }
    Path(f"rank-{MPI.COMM_WORLD.rank}.json").write_text(json.dumps(report))
