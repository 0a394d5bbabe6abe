"""Makes the C headers: each ABI's types and constants, and cbindgen's prototypes for all three."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import sources
import standard

ENUMS = {"MPI_T_cb_safety": "MPI_T_CB_", "MPI_T_source_order": "MPI_T_SOURCE_"}
TOOL_HANDLES = "enum cvar_handle pvar_handle pvar_session event_registration event_instance"


@dataclass(frozen=True)
class Spelling:
    """What an ABI's header must call its types, since C++ puts those names into symbols."""

    title: str
    identity: dict[str, object]
    """The macros by which other headers tell the ABI."""
    aint: str
    count: str
    status_tag: str
    hidden_status: str
    structs: dict[str, str]
    """What each kind of handle points to. Those that are not listed are integers."""


HANDLE_KINDS = list(dict.fromkeys(each.kind.removeprefix("MPI_") for each in sources.handles()))
TOOL_KINDS = [f"T_{name}" for name in TOOL_HANDLES.split()]
SPELLINGS = {
    "standard": Spelling(
        "the MPI-5.0 standard ABI",
        {},
        "intptr_t",
        "int64_t",
        "",
        "int MPI_internal[5]",
        {kind: f"MPI_ABI_{kind}" for kind in HANDLE_KINDS + TOOL_KINDS},
    ),
    "mpich": Spelling(
        "MPICH's ABI",
        {"MPICH": 1, "MPICH_NAME": 3, "MPICH_VERSION": '"5.0.2"', "MPICH_NUMVERSION": 50002300},
        "long",
        "long long",
        "MPI_Status ",
        "int MPI_internal[2]",
        {"File": "ADIOI_FileD", **{kind: f"MPIR_{kind}_s" for kind in TOOL_KINDS}},
    ),
    "openmpi": Spelling(
        "Open MPI's ABI",
        {
            "OPEN_MPI": 1,
            "OMPI_MAJOR_VERSION": 5,
            "OMPI_MINOR_VERSION": 0,
            "OMPI_RELEASE_VERSION": 11,
        },
        "long",
        "long long",
        "ompi_status_public_t ",
        "int MPI_internal;\n    unsigned long MPI_internal_bytes",
        {
            **{kind: f"ompi_{kind.lower()}_t" for kind in HANDLE_KINDS},
            **{kind: f"mca_base_{kind.removeprefix('T_')}_t" for kind in TOOL_KINDS},
            "Comm": "ompi_communicator_t",
            "Session": "ompi_instance_t",
            "T_enum": "mca_base_var_enum_t",
            "T_cvar_handle": "ompi_mpit_cvar_handle_t",
        },
    ),
}


def constants(abi: str) -> str:
    """Macros, for the preprocessor to test, but for the two named enumerations."""
    values = sources.constants(abi)
    text = ""
    for enum, prefix in ENUMS.items():
        members = ",\n".join(
            f"    {name} = {values.pop(name)}" for name in list(values) if name.startswith(prefix)
        )
        text += f"typedef enum {enum} {{\n{members}\n}} {enum};\n\n"
    return text + "\n".join(
        f"#define {name} {f'({n})' if n < 0 else n}" for name, n in values.items()
    )


def types(abi: str) -> str:
    spelling = SPELLINGS[abi]
    lines = [
        f"typedef {spelling.aint} MPI_Aint;",
        f"typedef {spelling.count} MPI_Offset;",
        f"typedef {spelling.count} MPI_Count;",
        "typedef int MPI_Fint;",
    ]
    size = sources.constants(abi)["MPI_F_STATUS_SIZE"]
    for name, tag, kind, hidden in (
        ("MPI_Status", spelling.status_tag, "int", spelling.hidden_status),
        ("MPI_F08_status", "", "MPI_Fint", f"MPI_Fint MPI_internal[{size - 3}]"),
    ):
        fields = [f"{kind} MPI_{field}" for field in ("SOURCE", "TAG", "ERROR")]
        fields = [hidden, *fields] if sources.constants(abi)["MPI_F_SOURCE"] else [*fields, hidden]
        lines += [f"\ntypedef struct {tag}{{", *(f"    {each};" for each in fields), f"}} {name};"]
    lines.append("")
    for kind in HANDLE_KINDS + TOOL_KINDS:
        struct = spelling.structs.get(kind)
        lines.append(f"typedef {f'struct {struct} *' if struct else 'int '}MPI_{kind};")
    return "\n".join(lines)


def handles(abi: str) -> str:
    lines = []
    if abi == "openmpi":
        lines = [
            f"extern struct tutti_object {each.open_mpi_object};" for each in sources.handles()
        ]
    for handle in sources.handles(with_synonyms=True):
        value = {
            "standard": f"{handle.standard:#x}",
            "mpich": f"{handle.mpich:#x}",
            "openmpi": f"(void *)&{handle.open_mpi_object}",
        }[abi]
        lines += [""] * handle.name.endswith("_NULL")
        lines.append(f"#define {handle.name} (({handle.kind}){value})")
    return "\n".join(lines).strip()


def addresses(abi: str) -> str:
    """Those with a special meaning that differ between the ABIs."""

    def picked(name: str, kind: str, model: str = "") -> str:
        return f"#define {name} (({kind} *){sources.picked('types.rs', model or name, abi)})"

    lines = [
        picked("MPI_IN_PLACE", "void"),
        picked("MPI_BUFFER_AUTOMATIC", "void"),
        picked("MPI_STATUS_IGNORE", "MPI_Status"),
        picked("MPI_STATUSES_IGNORE", "MPI_Status", "MPI_STATUS_IGNORE"),
    ]
    kinds = {
        "MPI_UNWEIGHTED": "int *",
        "MPI_WEIGHTS_EMPTY": "int *",
        "MPI_T_PVAR_ALL_HANDLES": "MPI_T_pvar_handle",
    }
    if abi == "mpich":
        lines += [f"extern {kind} const {name};" for name, kind in kinds.items()]
    else:
        values = (10, 11, 1) if abi == "standard" else (2, 3, -1)
        lines += [
            f"#define {name} (({kind}){value})"
            for (name, kind), value in zip(kinds.items(), values, strict=True)
        ]
    return "\n".join(lines)


def attribute_callbacks(abi: str) -> str:
    lines = ["MPI_Copy_function MPIR_Dup_fn;"] * (abi == "mpich")
    for owner in ("", "Comm_", "Type_", "Win_"):
        for action, verb in (("NULL_COPY", "copy"), ("DUP", "copy"), ("NULL_DELETE", "delete")):
            name = f"MPI_{owner.upper()}{action}_FN"
            kind = f"MPI_{owner}{verb}_attr_function" if owner else f"MPI_{verb.title()}_function"
            value = {"standard": "1", "mpich": "MPIR_Dup_fn"}.get(abi) if action == "DUP" else "0"
            if abi == "openmpi":
                value = f"OMPI_C_{name}"
                lines.append(f"{kind} {value};")
            lines.append(f"#define {name} (({kind} *){value})")
    return "\n".join(lines)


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


def filled(template: str, **parts: str) -> str:
    text = (Path(__file__).parent / template).read_text().replace("@NOTICE@", sources.NOTICE)
    return re.sub(r"@(\w+)@", lambda match: parts[match[1]], text)


def calls(cbindgen: str) -> str:
    return filled("calls.h.in", CALLBACKS=callbacks(), PROTOTYPES=prototypes(cbindgen))


def text(abi: str) -> str:
    spelling = SPELLINGS[abi]
    identity = [f"#ifndef {n}\n#define {n} {v}\n#endif\n" for n, v in spelling.identity.items()]
    return filled(
        "mpi.h.in",
        TITLE=spelling.title,
        GUARD="MPI_H_ABI" if abi == "standard" else "TUTTI_MPI_H",
        IDENTITY="".join(identity),
        TYPES=types(abi),
        HANDLES=handles(abi),
        CONSTANTS=constants(abi),
        CURRENT=str(sources.picked("constants.rs", "MPI_DISPLACEMENT_CURRENT", abi)),
        ADDRESSES=addresses(abi),
        CALLS="tutti/calls.h" if abi == "standard" else "../calls.h",
        ATTRIBUTE_CALLBACKS=attribute_callbacks(abi),
    )
