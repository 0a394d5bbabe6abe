"""Kills ranks at seeded instants, for many seeds in a row.

Across hosts: mpi-tests/testbed mpi-tests/run storms --seeds 50 --launch="-hosts h1,h2,h3"
"""

import argparse

from . import runner
from .cases import Case
from .installed import CASES
from .runner import Launcher, scratch_folder

STORMS = [("ft_storm", ""), ("ft_inter_storm", ""), ("ft_shrink", "2"), ("ft_shrink", "100000")]
"""Each case, and its arguments after the seed."""


def add_options(parser: argparse.ArgumentParser) -> None:
    runner.add_options(parser)
    runner.add_abi_option(parser, ["standard"])
    parser.add_argument("--seeds", type=int, default=300, help="how many (default: 300)")
    parser.add_argument("--first", type=int, default=1, help="the first seed")


def main(options: argparse.Namespace) -> int:
    with scratch_folder() as folder:
        tests = [
            test
            for abi in options.abi
            for name, arguments in STORMS
            for case in [Case(CASES / f"{name}.c", abi, Launcher.of(options), folder)]
            for seed in range(options.first, options.first + options.seeds)
            for test in case.tests(None, f"{seed} {arguments}")
        ]
        return runner.run_tests(tests, options)
