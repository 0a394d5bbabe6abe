"""The command line of `mpi-tests/run`."""

import argparse
import sys

from . import apps, arm, cases, mpi4py, packages, storms
from .bench import compare, kit, overheads, plot
from .mpich import suite as mpich
from .process import CommandFailed

COMMANDS = {
    "cases": cases,
    "mpich": mpich,
    "mpi4py": mpi4py,
    "apps": apps,
    "arm": arm,
    "storms": storms,
    "bench": compare,
    "kit": kit,
    "overheads": overheads,
    "plot": plot,
    "install": packages,
}


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs a suite or a benchmark on Tutti.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=(module.__doc__ or "").partition("\n")[0],
            description=module.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_options(command)
    options = parser.parse_args()
    try:
        return int(COMMANDS[options.command].main(options))
    except CommandFailed as failure:
        print(failure, file=sys.stderr)
        return 1
