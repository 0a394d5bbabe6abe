"""A module of the library imports only from the modules above it in src/lib.rs."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import ROOT

SOURCE = ROOT / "src"
LAYERS = [*re.findall(r"^pub mod (\w+);", (SOURCE / "lib.rs").read_text(), re.MULTILINE), "abi"]
PROGRAMS_MAY_USE = {"error", "os", "runtime"}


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
    # tutti-info asks the fabric transport which provider it would choose.
    return PROGRAMS_MAY_USE | ({"pml"} if "tutti-info" in path.parts else set())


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
