"""Draws the ratios in CSV files of `run bench` as an SVG picture, one dot for each case."""

import argparse
import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path

from .table import Row, score

WIDTH, LEFT, TOP, ROW = 760, 130, 46, 34
LOWEST, HIGHEST = -2, 8
"""The powers of two at the ends of the axis."""


def read_groups(paths: list[Path]) -> dict[str, list[Row]]:
    cases: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for path in paths:
        for line in csv.DictReader(path.read_text().splitlines()):
            cases[line["group"]][line["case"]][line["library"]] = float(line["microseconds"])
    return {
        group: [Row(case, None, micros) for case, micros in rows.items()]
        for group, rows in cases.items()
    }


def x_of(ratio: float) -> float:
    power = min(max(math.log2(ratio), LOWEST), HIGHEST)
    return round(LEFT + (power - LOWEST) / (HIGHEST - LOWEST) * (WIDTH - LEFT - 24), 1)


def elements(groups: dict[str, list[Row]]) -> Iterator[str]:
    bottom = TOP + ROW * len(groups)
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 28}"'
        ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    )
    yield (
        '<text x="12" y="24">Time of the fastest peer over that of Tutti.'
        " A dot is a case, and a bar the geometric mean.</text>"
    )
    for ratio in (2.0**power for power in range(LOWEST, HIGHEST + 1)):
        x, colour = x_of(ratio), "#333" if ratio == 1 else "#ddd"
        yield f'<path d="M{x} {TOP}V{bottom}" stroke="{colour}"/>'
        yield f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{ratio:g}</text>'
    for position, (group, rows) in enumerate(groups.items()):
        y = TOP + ROW * position + ROW // 2
        for index, ratio in enumerate(row.ratio for row in rows if row.ratio):
            colour = "#1f6fb5" if ratio >= 1 else "#d1620f"
            place = f'cx="{x_of(ratio)}" cy="{y + (index * 7 % 17 - 8)}"'
            yield f'<circle {place} r="3" fill="{colour}" opacity=".55"/>'
        if result := score(rows):
            yield f'<path d="M{x_of(result.mean)} {y - 13}v26" stroke="black" stroke-width="3"/>'
            yield f'<text x="12" y="{y + 4}">{escape(group)} {result.mean:.2f}</text>'
    yield "</svg>"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("timings", nargs="+", type=Path, metavar="CSV")
    parser.add_argument("--to", type=Path, required=True, metavar="SVG")


def main(options: argparse.Namespace) -> int:
    options.to.write_text("\n".join(elements(read_groups(options.timings))) + "\n")
    return 0
