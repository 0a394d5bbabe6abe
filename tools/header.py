"""Makes mpi.h: cbindgen's prototypes, after the standard ABI's types and constants."""

import re
import subprocess
from pathlib import Path

import sources
import standard

ENUMS = {"MPI_T_cb_safety": "MPI_T_CB_", "MPI_T_source_order": "MPI_T_SOURCE_"}


def constants() -> str:
    """Macros, for the preprocessor to test, but for the two named enumerations."""
    values = sources.constants()
    text = ""
    for enum, prefix in ENUMS.items():
        members = ",\n".join(
            f"    {name} = {values.pop(name)}" for name in list(values) if name.startswith(prefix)
        )
        text += f"typedef enum {enum} {{\n{members}\n}} {enum};\n\n"
    return text + "\n".join(
        f"#define {name} {f'({n})' if n < 0 else n}" for name, n in values.items()
    )


def handles() -> str:
    lines = []
    for handle in sources.handles(with_synonyms=True):
        if handle.name.endswith("_NULL"):
            lines.append(
                f"\ntypedef struct MPI_ABI_{handle.kind.removeprefix('MPI_')} *{handle.kind};"
            )
        lines.append(f"#define {handle.name} (({handle.kind}){handle.standard:#x})")
    return "\n".join(lines).strip()


def callbacks() -> str:
    lines = []
    for binding in standard.c_bindings(standard.callbacks()):
        parameters = ", ".join(map(str, binding.parameters)).replace("\\ldots", "...")
        lines.append(f"typedef {binding.return_type} {binding.name}({parameters});")
    return "\n".join(lines)


def prototypes(cbindgen: str) -> str:
    command = [
        cbindgen,
        "--quiet",
        "--config",
        str(sources.ROOT / "cbindgen.toml"),
        str(sources.ABI / "mod.rs"),
    ]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    # In Rust a callback's type is the pointer, and a function cannot be variadic.
    output = re.sub(r"(MPI_\w+_function(?:_c)?) ", r"\1 *", output).replace(
        "(int level)", "(const int level, ...)"
    )
    declared = {*standard.c_calls(), *sources.entry_points()} - sources.only_in_mpich()
    found = re.findall(r"^(\w+ P(MPIX?_\w+)\(.*\);)$", output, re.MULTILINE)
    profiled = [line for line, name in found if name in declared]
    return "\n".join([*(line.replace(" PMPI", " MPI", 1) for line in profiled), "", *profiled])


def text(cbindgen: str) -> str:
    parts = {
        "NOTICE": sources.NOTICE,
        "CONSTANTS": constants(),
        "HANDLES": handles(),
        "CALLBACKS": callbacks(),
        "PROTOTYPES": prototypes(cbindgen),
    }
    template = (Path(__file__).parent / "mpi.h.in").read_text()
    return re.sub(r"@(\w+)@", lambda match: parts[match[1]], template)
