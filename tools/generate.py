"""Writes the generated files.

generate.py calls             the MPI_ names, stubs for lacking extensions, and the coverage table
generate.py header CBINDGEN   the C headers
generate.py fortran           the Fortran wrappers, mpif.h and the modules' source
generate.py check             fails if an entry point's signature differs from the standard's
"""

import sys
from collections import defaultdict
from pathlib import Path

import extensions
import fortran_sources
import fortran_wrappers
import header
import sources
import standard
from extensions import only_in
from sources import ABI, NOTICE, ROOT, write


def aliases(names: set[str]) -> str:
    def profiled(names: set[str]) -> str:
        return "super::alias::profiled! {\n" + "".join(f"    {n}\n" for n in sorted(names)) + "}\n"

    text = "//! The `MPI_` name of each `PMPI_` entry point, and the vendors' former names.\n"
    text += f"//! {NOTICE}\n\n{profiled(names - sources.only_in_mpich())}\n"
    text += f"{only_in(extensions.MPICH).strip()}\n{profiled(sources.only_in_mpich())}"
    for name, (former, abis) in extensions.FORMER_NAMES.items():
        text += f"\n{only_in(abis).strip()}\n"
        text += f'super::alias::export!({name}: "{former}", "P{former}");\n'
    return text


def stub(call: extensions.Lacking) -> str:
    """All its parameters are integers or pointers, so each takes one word."""
    parameters = ", ".join(
        f"{each}: {extensions.HANDLES[each]}" if each == call.blamed else f"_{each}: usize"
        for each in call.parameters
    )
    result, body = "c_int", f'refuse("{call.name}", {call.blamed or "MPI_COMM_NULL"})'
    if call.name == "MPIX_Async_get_state":
        result, body = "*mut c_void", f"{body}; std::ptr::null_mut()"
    return f"""
{only_in(call.abis).strip()}
#[rustfmt::skip]
const _: () = {{
    extern "C-unwind" fn stub({parameters}) -> {result} {{ {body} }}
    export!(stub: "{call.name}", "P{call.name}");
}};
"""


def stubs() -> str:
    text = f"""//! The vendors' extensions that Tutti lacks.
//! {NOTICE}

use super::alias::export;
use super::prelude::*;

#[cold]
#[inline(never)]
pub fn refuse<H: Kind>(name: &'static str, handle: H) -> c_int {{
    entry_blaming(name, |blamed| {{
        *blamed = handle.object().ok().map(|object| object as _);
        bail!(UnsupportedOperation, "Tutti does not have this call")
    }})
}}
"""
    return text + "".join(map(stub, extensions.LACKING))


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def by_abi(rows: list[tuple[tuple[str, ...], str]]) -> str:
    titles = {"standard": "Standard", "mpich": "MPICH", "openmpi": "Open MPI"}
    text = "| ABI | Calls |\n|---|---|\n"
    for abis in sorted({abis for abis, _ in rows}):
        names = sorted(name for each, name in rows if each == abis)
        text += f"| {', '.join(titles[each] for each in abis)} | {listed(names)} |\n"
    return text


def coverage(chapters: dict[str, list[str]], standard_calls: int) -> str:
    text = f"<!-- {NOTICE} -->\n# Coverage\n\n"
    text += f"All {standard_calls} C calls of MPI-5.0 are built, "
    text += "counting `_c` forms and handle conversions.\n"
    text += "All three libraries export them, each also under its `PMPI_` name.\n"
    text += "\n## Lacking\n\nThese are exported, so that programs that import them load. "
    text += "A call raises `MPI_ERR_UNSUPPORTED_OPERATION`, also from Fortran.\n\n"
    text += by_abi([(each.abis, each.name) for each in extensions.LACKING])
    text += "\n## Former names\n\nThese are other names of standard calls.\n\n"
    text += by_abi([(abis, former) for former, abis in extensions.FORMER_NAMES.values()])
    text += "\n## Built\n\nThe table includes extensions and calls that the standard has removed. "
    text += "Those of `extension/mpich.rs` are only in MPICH's ABI.\n\n"
    text += "| Source in `src/abi` | Calls |\n|---|---|\n"
    return text + "".join(
        f"| `{file}` | {listed(names)} |\n" for file, names in sorted(chapters.items())
    )


def write_calls() -> None:
    wanted, built = standard.c_calls(), sources.entry_points()
    if missing := [name for name in wanted if name not in built]:
        sys.exit(f"these calls of the standard have no entry point: {' '.join(missing)}")
    chapters = defaultdict(list)
    for name, (_, file) in sorted(built.items()):
        chapters[str(file.relative_to(ABI))].append(name)
    write(ABI / "aliases.rs", aliases(set(built)))
    write(ABI / "lacking.rs", stubs())
    write(ROOT / "docs" / "coverage.md", coverage(chapters, len(wanted)))


def include_directory(abi: str) -> Path:
    return ROOT / ("include" if abi == "standard" else f"include/tutti/{abi}")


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
            write(ROOT / "include" / "tutti" / "calls.h", header.calls(cbindgen))
            for abi in sources.ABIS:
                write(include_directory(abi) / "mpi.h", header.text(abi))
        case ["fortran"]:
            write(ABI / "fortran" / "wrappers.rs", fortran_wrappers.text())
            for name, text in fortran_sources.shared_parts().items():
                write(ABI / "fortran" / name, text)
            for abi in sources.ABIS:
                name = "modules.f90" if abi == "standard" else f"modules_{abi}.f90"
                write(ABI / "fortran" / name, fortran_sources.modules(abi))
                write(include_directory(abi) / "mpif.h", fortran_sources.include_file(abi))
        case ["check"]:
            check_signatures()
        case _:
            sys.exit(__doc__)
