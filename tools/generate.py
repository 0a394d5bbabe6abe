"""Writes the generated files.

generate.py calls             the MPI_ names, stubs for unbuilt calls, and the coverage table
generate.py header CBINDGEN   include/mpi.h
generate.py fortran           the Fortran wrappers, mpif.h and the modules' source
generate.py check             fails if an entry point's signature differs from the standard's
"""

import sys
from collections import defaultdict

import fortran_sources
import fortran_wrappers
import header
import sources
import standard
from sources import ABI, NOTICE, ROOT, write
from standard import Signature


def aliases(names: list[str]) -> str:
    lines = "".join(f"    {name}\n" for name in names)
    heading = f"//! The `MPI_` name of each `PMPI_` entry point.\n//! {NOTICE}\n"
    return f"{heading}\nsuper::alias::profiled! {{\n{lines}}}\n"


def stub(call: Signature) -> str:
    parameters = ", ".join(f"{name}: {kind}" for name, kind in call.parameters)
    objects = [
        name
        for name, kind in call.parameters
        if kind in ("MPI_Comm", "MPI_Win", "MPI_File", "MPI_Session")
    ]
    body = f'refuse("{call.name}", {objects[0] if objects else "MPI_COMM_NULL"})'
    if call.name.startswith("MPI_T_"):
        body = "MPI_T_ERR_NOT_SUPPORTED"
    elif call.result != "c_int":
        body += " as _"
    head = f'pub unsafe extern "C-unwind" fn P{call.name}({parameters}) -> {call.result}'
    return f"\n#[unsafe(no_mangle)]\n#[rustfmt::skip]\n{head} {{ {body} }}\n"


def stubs(calls: list[Signature]) -> str:
    text = f"//! The standard's calls that no chapter defines.\n//! {NOTICE}\n"
    if calls:
        text += """#![allow(unused)]

use super::prelude::*;

#[inline(never)]
fn refuse<H: Kind>(name: &'static str, handle: H) -> c_int {
    entry_blaming(name, |blamed| {
        *blamed = handle.object().ok().map(|object| object as _);
        bail!(UnsupportedOperation, "Tutti does not have this call yet")
    })
}
"""
    return text + "".join(map(stub, calls))


def coverage(
    chapters: dict[str, list[str]], wanted: dict[str, Signature], unbuilt: list[str]
) -> str:
    def listed(names: list[str]) -> str:
        return ", ".join(f"`{name}`" for name in names)

    built = len(wanted) - len(unbuilt)
    text = f"<!-- {NOTICE} -->\n# Coverage\n\n"
    text += f"{built} of the {len(wanted)} C calls of MPI-5.0 are built, "
    text += "counting `_c` forms and handle conversions.\n"
    text += "All three libraries export the same calls, each also under its `PMPI_` name.\n"
    text += "\n## Not built\n\n"
    text += (
        f"These raise `MPI_ERR_UNSUPPORTED_OPERATION`: {listed(unbuilt)}.\n"
        if unbuilt
        else "None.\n"
    )
    text += (
        "\n## Built\n\nThe table includes extensions and calls that the standard has removed.\n\n"
    )
    text += "| Source in `src/abi` | Calls |\n|---|---|\n"
    return text + "".join(
        f"| `{file}` | {listed(names)} |\n" for file, names in sorted(chapters.items())
    )


def write_calls() -> None:
    wanted, built = standard.c_calls(), sources.entry_points()
    unbuilt = [name for name in wanted if name not in built]
    chapters = defaultdict(list)
    for name, (_, file) in sorted(built.items()):
        chapters[str(file.relative_to(ABI))].append(name)
    write(ABI / "aliases.rs", aliases(sorted({*wanted, *built})))
    write(sources.UNBUILT, stubs([wanted[name] for name in unbuilt]))
    write(ROOT / "docs" / "coverage.md", coverage(chapters, wanted, unbuilt))


def check_signatures() -> None:
    wanted = standard.c_calls()
    faults = [
        f"{file.relative_to(ROOT)}: P{name} has {ours} where the standard has {theirs}"
        for name, (found, file) in sources.entry_points().items()
        if name in wanted
        for ours, theirs in zip(
            [*found.types(), "no more"], [*wanted[name].types(), "no more"], strict=False
        )
        if ours != theirs
    ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["calls"]:
            write_calls()
        case ["header", cbindgen]:
            write(ROOT / "include" / "mpi.h", header.text(cbindgen))
        case ["fortran"]:
            write(ABI / "fortran" / "wrappers.rs", fortran_wrappers.text())
            write(ABI / "fortran" / "modules.f90", fortran_sources.modules())
            write(ROOT / "include" / "mpif.h", fortran_sources.include_file())
        case ["check"]:
            check_signatures()
        case _:
            sys.exit(__doc__)
