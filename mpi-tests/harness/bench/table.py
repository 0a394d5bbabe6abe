"""Timings by case and library, and the scores that follow from them."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import geometric_mean, median
from typing import NamedTuple

from .libraries import TUTTI

NO_HOP = 1e-3
"""What the probe reports when ranks share cores, and what applications are given."""
LIKE_HOPS = 1.7
CLIFF = 3
"""A step to twice the length is a cliff if the time grows more than this."""


class Sample(NamedTuple):
    micros: float
    hop: float = NO_HOP
    """The microseconds that one cache line took between two ranks' cores meanwhile."""


Samples = dict[str, list[Sample]]


@dataclass(frozen=True)
class Row:
    case: str
    hop: float | None
    """None if no hop time was seen by every library."""
    micros: dict[str, float]
    growth: dict[str, float] = field(default_factory=dict)
    """By library, the time over that at half the length, if that was timed too."""

    @property
    def ratio(self) -> float | None:
        """The fastest peer's time over Tutti's."""
        peers = [micros for name, micros in self.micros.items() if name != TUTTI]
        return min(peers) / self.micros[TUTTI] if peers and TUTTI in self.micros else None


def alike(samples: Samples) -> Samples | None:
    """The samples around the one hop time at which every library is best represented."""
    hops = sorted(sample.hop for taken in samples.values() for sample in taken)
    choices = [
        {
            name: [s for s in taken if hop <= s.hop <= LIKE_HOPS * hop]
            for name, taken in samples.items()
        }
        for hop in hops
    ]
    best = max(choices, key=lambda choice: min(map(len, choice.values())))
    return best if all(best.values()) else None


@dataclass(frozen=True)
class Table:
    libraries: list[str]
    cases: dict[str, Samples] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )

    def add(self, case: str, library: str, sample: Sample) -> None:
        self.cases[case][library].append(sample)

    def is_comparable(self) -> bool:
        rows = self.cases.values()
        return bool(rows) and all(len(row) == len(self.libraries) and alike(row) for row in rows)

    def growth(self, case: str) -> dict[str, float]:
        """Compares within each run, whose neighbouring lengths find the cores alike."""
        name, _, length = case.rpartition(" ")
        half = f"{name} {int(length) // 2}" if length.isdigit() and int(length) > 1 else ""
        return {
            library: median(
                longer.micros / shorter.micros
                for shorter, longer in zip(taken, self.cases[case][library], strict=True)
            )
            for library, taken in self.cases.get(half, {}).items()
        }

    def rows(self) -> list[Row]:
        rows = []
        for case, samples in self.cases.items():
            matched = alike(samples)
            used = matched or samples
            hop = median(sample.hop for taken in used.values() for sample in taken)
            micros = {name: median(s.micros for s in taken) for name, taken in used.items()}
            rows.append(Row(case, hop if matched else None, micros, self.growth(case)))
        return rows


def print_rows(group: str, names: list[str], rows: list[Row]) -> None:
    print(f"\n{group + ' (us)':34}{'hop':>7}" + "".join(f"{name:>14}" for name in names))
    for row in rows:
        hop = "~" if row.hop is None else f"{row.hop:.3f}" if row.hop > NO_HOP else ""
        times = (f"{row.micros[name]:.3f}" if name in row.micros else "-" for name in names)
        ratio = f"{row.ratio:8.2f}x" if row.ratio else ""
        print(f"{row.case:34}{hop:>7}{''.join(f'{time:>14}' for time in times)}{ratio}", flush=True)


def print_cliffs(rows: list[Row]) -> None:
    for name in dict.fromkeys(name for row in rows for name in row.growth):
        steps = [(row.growth[name], row.case) for row in rows if name in row.growth]
        cliffs, (steepest, case) = sum(growth > CLIFF for growth, _ in steps), max(steps)
        print(f"  {name}: {cliffs} cliffs in {len(steps)} steps (steepest {case}: {steepest:.1f}x)")


class Score(NamedTuple):
    mean: float
    worst: float
    worst_case: str


def score(rows: list[Row]) -> Score | None:
    ratios = {row.case: row.ratio for row in rows if row.ratio}
    if not ratios:
        return None
    worst = min(ratios, key=ratios.__getitem__)
    return Score(geometric_mean(ratios.values()), ratios[worst], worst)
