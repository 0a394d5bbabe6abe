"""A module imports only from those above it in src/lib.rs, and so do the layers of pml and coll."""

import re
from collections.abc import Iterator
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from harness import ROOT

SOURCE = ROOT / "src"
LAYERS = [*re.findall(r"^pub mod (\w+);", (SOURCE / "lib.rs").read_text(), re.MULTILINE), "abi"]
PROGRAMS_MAY_USE = {"error", "os", "runtime", "profile"}


def names_after(root: str, code: str) -> Iterator[str]:
    """The first names of the paths that start at `root`: a and c, in `root::{a::{b}, c}`."""
    for found in re.finditer(rf"(?<![\w:]){root}::(\w+|\{{[^;]*)", code):
        names = found[1].removeprefix("{")
        while (flatter := re.sub(r"\{[^{}]*\}", "", names)) != names:
            names = flatter
        yield from re.findall(r"(?:^|,)\s*(\w+)", names)


def imports(path: Path, code: str) -> set[str]:
    """The layers that the file at `path`, relative to src, names."""
    code = re.sub(r"//.*", "", code)
    roots = ["tutti"]
    # The C libraries and the programs are crates of their own.
    if path.parts[0] not in ("abi", "bin"):
        depth = len(path.parts) - (path.name == "mod.rs")
        roots += ["crate", "::".join(["super"] * depth)]
    return {name for root in roots for name in names_after(root, code)} & set(LAYERS)


def allowed(path: Path) -> set[str]:
    layer = Path(path.parts[0]).stem
    if layer != "bin":
        return set(LAYERS[: LAYERS.index(layer) + 1])
    # tutti-info asks which provider would be chosen, and runs as a job to time the network.
    return PROGRAMS_MAY_USE | ({"datatype", "pml", "comm"} if "tutti-info" in path.parts else set())


@pytest.mark.parametrize(
    ("path", "code", "layers"),
    [
        ("os/a.rs", "use crate::pml::Peer; // crate::io", {"pml"}),
        ("os/a.rs", "use crate::{\n  coll::{io, Team},\n  rma,\n};", {"coll", "rma"}),
        ("pml/shm/mod.rs", "use super::super::comm; use super::io;", {"comm"}),
        ("bin/a.rs", "fn f() { tutti::ft::g(); crate::io::h(); std::io::stdout(); }", {"ft"}),
    ],
)
def test_imports_are_found(path: str, code: str, layers: set[str]) -> None:
    assert imports(Path(path), code) == layers


def test_every_module_has_its_place() -> None:
    assert {path.stem for path in SOURCE.iterdir()} == {*LAYERS, "bin", "lib"}


@pytest.mark.parametrize("layer", [*LAYERS, "bin"])
def test_layer_imports_only_from_above(layer: str) -> None:
    files = [*SOURCE.glob(f"{layer}.rs"), *SOURCE.glob(f"{layer}/**/*.rs")]
    assert files
    for file in files:
        path = file.relative_to(SOURCE)
        assert imports(path, file.read_text()) <= allowed(path), path


ENGINE = SOURCE / "pml"


def use_paths(tree: str) -> Iterator[list[str]]:
    """The paths of a use tree: a::b and a::c::d, in `a::{b, c::{d}}`."""
    stack: list[list[str]] = [[]]
    path: list[str] = []
    for token in [*re.findall(r"\w+|[{},*]", re.sub(r"\bas \w+", "", tree)), ","]:
        if token == "{":
            stack.append(stack[-1] + path)
        elif token not in ",}":
            path = [*path, token]
            continue
        elif path:
            yield stack[-1] + path
        path = []
        if token == "}":
            stack.pop()


def module_of(file: Path) -> list[str]:
    return [part for part in file.relative_to(SOURCE).with_suffix("").parts if part != "mod"]


def file_of(module: list[str]) -> Path | None:
    folder = SOURCE.joinpath(*module)
    return next(
        (file for file in (folder.with_suffix(".rs"), folder / "mod.rs") if file.exists()), None
    )


def inner_imports(file: Path) -> set[Path]:
    """The files of its own module that `file` names outside its tests."""
    home = SOURCE / module_of(file)[0]
    code = re.split(r"#\[cfg\((?:all\()?test[^\n]*\n(?:pub )?mod \w+ \{", file.read_text())[0]
    code = re.sub(r"//.*", "", code)
    trees = re.findall(r"\buse ([^;]*);", code)
    trees += re.findall(r"(?<![\w:])((?:super|crate)(?:::\w+)+)", re.sub(r"\buse [^;]*;", "", code))
    found = set()
    for path in (path for tree in trees for path in use_paths(tree)):
        module = module_of(file)
        if path[0] not in ("crate", "super", "self") and not file_of([*module, path[0]]):
            continue
        for name in path:
            step = {"crate": [], "super": module[:-1], "self": module}.get(name, [*module, name])
            if step and not file_of(step):
                break
            module = step
        found.add(file_of(module) if module else None)
    return {other for other in found if other and other != file and other.is_relative_to(home)}


def test_use_trees_are_read():
    assert list(use_paths("a::{b as x, c::{self, d}}")) == [
        ["a", "b"],
        ["a", "c", "self"],
        ["a", "c", "d"],
    ]
    assert {ENGINE / "channel.rs", ENGINE / "progress/lanes.rs"} <= inner_imports(
        ENGINE / "transfer.rs"
    )


def files_of(module: str) -> list[Path]:
    """The simulator of collectives is a test, and uses all the rest."""
    files = (SOURCE / module).rglob("*.rs")
    return [file for file in files if not file.is_relative_to(SOURCE / "coll/simulation")]


@pytest.mark.parametrize("module", ["pml", "coll"])
def test_no_files_import_each_other(module):
    TopologicalSorter({file: inner_imports(file) for file in files_of(module)}).prepare()


@pytest.mark.parametrize("module", ["pml", "coll"])
def test_each_inner_layer_imports_only_from_above(module):
    top = SOURCE / module / "mod.rs"
    groups = re.findall(r"(?:^mod \w+;\n)+", top.read_text(), re.MULTILINE)
    layers = {
        name: number for number, group in enumerate(groups) for name in re.findall(r"(\w+);", group)
    }
    for file in set(files_of(module)) - {top}:
        for other in inner_imports(file):
            assert layers[module_of(other)[1]] <= layers[module_of(file)[1]], (file, other)
