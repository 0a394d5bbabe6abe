"""Network cards, as the strict stand-in of hosts/card.c plays them."""

import re

import pytest

from harness import TESTS
from harness.installed import CASES, PROGRAMS, SHARED_LIBRARY, Tutti, expect_pass, on_testbed
from harness.packages import need_debian
from harness.process import Outcome

PINNED = PROGRAMS / "pinned.c"


def on_cards(tutti: Tutti, knobs: str, *job: str | int, source=PINNED, hosts="h1,h2") -> Outcome:
    need_debian(["libfabric-dev"])
    card = tutti.folder / "card.so"
    build = ["cc", "-O1", *SHARED_LIBRARY, "-Wl,-Bsymbolic", TESTS / "hosts/card.c", "-o", card]
    tutti.run(*build).check()
    env = {"TUTTI_LIBFABRIC": str(card)} | dict(f"CARD_{knob}".split("=") for knob in knobs.split())
    flags = ["-hosts", hosts, tutti.compile(source)]
    return tutti.mpiexec(*flags, *job, under=on_testbed(), env=env, timeout=200)


@pytest.mark.parametrize("kind", ["verbs", "efa", "cxi", "opx"])
def test_the_soak_under_each_providers_modes(tutti: Tutti, kind: str) -> None:
    soak = on_cards(tutti, f"LIKE={kind}", len(kind), 2, source=CASES / "soak.c", hosts="h1:2,h2")
    expect_pass(soak)
    assert soak.stderr == ""


@pytest.mark.parametrize("scene", ["reuse", "remap", "window"])
def test_registrations(tutti: Tutti, scene: str) -> None:
    expect_pass(on_cards(tutti, "", scene))


def test_ranks_spread_over_the_fastest_cards_and_inject(tutti: Tutti) -> None:
    report = on_cards(tutti, "COUNT=4 SLOW=1 REPORT=1", "swap", 8, hosts="h1:3,h2:3").check().stderr
    used = re.findall(r"used (\w+) regions \d+ injected (\d+)", report)
    assert sorted(card for card, _ in used) == sorted(["card1", "card2", "card3"] * 2)
    assert all(int(injected) >= 30 for _, injected in used)


def test_memory_that_cannot_be_pinned_goes_in_frames(tutti: Tutti) -> None:
    expect_pass(on_cards(tutti, "PIN=3000000", "swap", 2_000_000))


@pytest.mark.parametrize("knob", ["BLAME=0", "BLAME=1", "TRUNC=1"])
def test_a_failed_receive_is_shown_and_loses_nothing(tutti: Tutti, knob: str) -> None:
    outcome = on_cards(tutti, f"FAULT=23 {knob}", "swap", 8)
    expect_pass(outcome)
    assert outcome.stderr.count("the provider says: the card has hiccups") == 2


@pytest.mark.parametrize(("knobs", "used"), [("COUNT=2 DEAD=1", "card"), ("DEAD=1 TCP=1", "tcp")])
def test_a_card_that_does_not_open_gives_way(tutti: Tutti, knobs: str, used: str) -> None:
    outcome = on_cards(tutti, knobs, "swap", 8)
    expect_pass(outcome)
    assert re.fullmatch(
        f"tutti: .*opening card on card0.*No such device; .*uses {used}.*\n", outcome.stderr
    )


def test_without_any_way_the_error_names_cause_and_limit(tutti: Tutti) -> None:
    outcome = on_cards(tutti, "PIN=1000", "swap", 8)
    assert outcome.status != 0
    assert re.search(
        r"opening card on card0.*\(ulimit -l\).*Cannot allocate memory", outcome.stderr
    )
