"""Runs every command in the README and the pages under docs/.

Each `sh` block runs under `bash -e`, in a folder that looks like a built checkout and holds the
sample programs that `samples` makes. A comment on the line before a block changes that:

    <!-- file: NAME -->       the block, in any language, is a file for the page's commands
    <!-- test: fails -->      it must exit nonzero
    <!-- test: hosts -->      it runs on a private network, with hosts h1 to h3
    <!-- test: by FILE -->    that test or makefile runs these commands itself
"""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import ROOT, TESTS
from harness.installed import HELLO, HELLO_FORTRAN, Tutti, on_testbed
from harness.packages import need_debian

FENCE = re.compile(r"^(?:<!-- (file|test): (.*?) -->\n+)? *```(\w*)\n(.*?)^ *```$", re.M | re.S)
SAMPLES = {"program": "standard", "mpich-program": "mpich", "openmpi-program": "openmpi"}


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    file: str
    test: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            page,
            line=text.count("\n", 0, found.start(4)),
            language=found[3],
            text=found[4],
            file=found[2] if found[1] == "file" else "",
            test=found[2] if found[1] == "test" else "",
        )
        for found in FENCE.finditer(text)
    ]


def file_in(page: str, name: str) -> str:
    [text] = [block.text for block in blocks_of(ROOT / "docs" / page) if block.file == name]
    return text


PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [block for page in PAGES for block in blocks_of(page)]
COMMANDS = [block for block in BLOCKS if block.language == "sh" and not block.file]


@pytest.fixture(scope="module")
def samples(module_tutti: Tutti) -> Path:
    need_debian(["bubblewrap", "environment-modules", "gdb", "valgrind"])
    folder = module_tutti.folder
    shutil.copy(HELLO, folder / "program.c")
    shutil.copy(HELLO_FORTRAN, folder / "program.f90")
    for name, abi in SAMPLES.items():
        module_tutti.compile(HELLO, abi, name=name)
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "dist").symlink_to(module_tutti.prefix)
    (folder / "mpi-tests").symlink_to(TESTS)
    return folder


def test_no_command_hides_in_another_kind_of_block() -> None:
    assert [str(b) for b in BLOCKS if b.language in ("", "bash", "shell", "console")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page: Path) -> None:
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("block", COMMANDS, ids=str)
def test_commands(block: Block, tutti: Tutti, samples: Path) -> None:
    if block.test.startswith("by "):
        assert (ROOT / block.test.removeprefix("by ")).is_file()
        return
    assert set(block.test.split()) <= {"fails", "hosts"}
    shutil.copytree(samples, tutti.folder, symlinks=True, dirs_exist_ok=True)
    for other in blocks_of(block.page):
        if other.file:
            (tutti.folder / other.file).write_text(other.text)
    network = on_testbed() if "hosts" in block.test else []
    env = {"PATH": f"{tutti.prefix}/bin:{os.environ['PATH']}", "TUTTI": str(tutti.prefix)}
    outcome = tutti.run(*network, "bash", "-e", "-c", block.text, env=env, timeout=300)
    if "fails" in block.test:
        # The shell's own statuses mean that a command was not even found.
        assert outcome.status not in (0, 126, 127), outcome.output
    else:
        outcome.check()
