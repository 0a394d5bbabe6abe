"""Makes mpif.h and the source of the modules `mpi` and `mpi_f08`, for each ABI.

The modules hold only declarations. What they declare is defined in src/abi/fortran, so the library
needs no Fortran compiler.
"""

import re
from typing import Any

import fortran
import sources
import standard
from fortran import Call

HANDLE_TYPES = "Comm Datatype Errhandler File Group Info Message Op Request Session Win"
SIZEOF_KINDS = {
    "logical": "1 2 4 8",
    "integer": "1 2 4 8 16",
    "real": "4 8 16",
    "complex": "4 8 16",
}
# A flang that lacks this kind has one of 2 bytes. MPI_Sizeof reads the size from its argument.
QUADRUPLE = "MERGE(16, 2, SELECTED_REAL_KIND(33) == 16)"

# The declaration in mpif.h, then in mpi_f08 if that differs.
SENTINELS = {
    "MPI_STATUS_IGNORE": ("INTEGER {}(MPI_STATUS_SIZE)", "TYPE(MPI_Status) {}"),
    "MPI_STATUSES_IGNORE": ("INTEGER {}(MPI_STATUS_SIZE,1)", "TYPE(MPI_Status) {}(1)"),
    "MPI_BOTTOM": ("INTEGER {}",),
    "MPI_IN_PLACE": ("INTEGER {}",),
    "MPI_BUFFER_AUTOMATIC": ("INTEGER {}",),
    "MPI_ERRCODES_IGNORE": ("INTEGER {}(1)",),
    "MPI_UNWEIGHTED": ("INTEGER {}(1)",),
    "MPI_WEIGHTS_EMPTY": ("INTEGER {}(1)",),
    "MPI_ARGV_NULL": ("CHARACTER {}(1)",),
    "MPI_ARGVS_NULL": ("CHARACTER {}(1,1)",),
}
# A library's module file holds the vendor's type, and gfortran refuses one with other components.
PUBLIC_STATUS = "INTEGER(C_INT) :: MPI_SOURCE, MPI_TAG, MPI_ERROR"
STATUS = {
    "standard": [f"{PUBLIC_STATUS}, MPI_internal(MPI_STATUS_SIZE - 3)"],
    "mpich": ["INTEGER(C_INT) :: count_lo, count_hi_and_cancelled", PUBLIC_STATUS],
    "openmpi": [PUBLIC_STATUS, "INTEGER(C_INT) :: c_cancelled", "INTEGER(8) :: c_count"],
}
# Unlike DOUBLE PRECISION, this keeps its size under -fdefault-real-8.
DOUBLE = "REAL(KIND=SELECTED_REAL_KIND(15))"
FUNCTIONS = {
    "MPI_WTIME": DOUBLE,
    "MPI_WTICK": DOUBLE,
    "MPI_AINT_ADD": "INTEGER(KIND=MPI_ADDRESS_KIND)",
    "MPI_AINT_DIFF": "INTEGER(KIND=MPI_ADDRESS_KIND)",
}
# In MPICH's Fortran, each is one more than in C.
KEYS = re.compile(
    r"MPI_(TAG_UB|IO|HOST|WTIME_IS_GLOBAL|APPNUM|LASTUSEDCODE|UNIVERSE_SIZE"
    r"|WIN_(BASE|DISP_UNIT|SIZE|CREATE_FLAVOR|MODEL))"
)


def integer_constants(abi: str) -> dict[str, int]:
    in_c = sources.constants(abi)
    kinds = {
        "MPI_INTEGER_KIND": 4,
        "MPI_ADDRESS_KIND": 8,
        "MPI_OFFSET_KIND": 8,
        "MPI_COUNT_KIND": 8,
    }
    status = {f"MPI_{field}": in_c[f"MPI_F_{field}"] + 1 for field in ("SOURCE", "TAG", "ERROR")}
    # C's limits on strings count the terminator.
    others = {
        name: value - name.startswith("MPI_MAX_") + bool(abi == "mpich" and KEYS.fullmatch(name))
        for name, value in in_c.items()
        if not name.startswith(("MPI_T_", "MPI_F_"))
    }
    return {**kinds, "MPI_STATUS_SIZE": in_c["MPI_F_STATUS_SIZE"], **status, **others}


def parameter(kind: str, name: str, value: object) -> list[str]:
    return [f"{kind} {name}", f"PARAMETER ({name}={value})"]


def integer_parameters(abi: str) -> list[str]:
    current = sources.picked("constants.rs", "MPI_DISPLACEMENT_CURRENT", abi)
    lines = [
        line for each in integer_constants(abi).items() for line in parameter("INTEGER", *each)
    ]
    return lines + parameter("INTEGER(KIND=MPI_OFFSET_KIND)", "MPI_DISPLACEMENT_CURRENT", current)


def features(are_supported: bool) -> list[str]:
    names = ("MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING")
    value = ".TRUE." if are_supported else ".FALSE."
    return [line for name in names for line in parameter("LOGICAL", name, value)]


def common_blocks(abi: str) -> list[str]:
    sentinels = sorted(sources.sentinels(abi), key=lambda each: each.offset)
    members = [(each.block, each.name, SENTINELS[each.name][0]) for each in sentinels]
    if abi == "standard":
        members.append((members[0][0], "TUTTI_PADDING", "CHARACTER {}(38)"))
    lines, saved = [], {}
    for symbol, name, declaration in members:
        block = f"/{symbol.removesuffix('_').upper()}/"
        lines += [declaration.format(name), f"COMMON {block} {name}"]
        saved[block] = f"SAVE {block}"
    return [*lines, *saved.values()]


def classic_declarations(abi: str) -> list[str]:
    """What mpif.h and the module `mpi` share, beyond the integer constants."""
    lines = features(False)
    for handle in sources.handles(with_synonyms=True):
        lines += parameter("INTEGER", handle.name, handle.value(abi))
    callbacks = [each.name.upper() for each in standard.predefined_callbacks()]
    return [*lines, *common_blocks(abi), *(f"EXTERNAL {name}" for name in callbacks)]


def include_file(abi: str) -> str:
    """Valid in fixed and in free form."""
    lines = integer_parameters(abi) + classic_declarations(abi)
    for name, kind in FUNCTIONS.items():
        lines += [f"{kind} {name}, P{name}", f"EXTERNAL {name}, P{name}"]
    heading = f"! Tutti's constants for Fortran.\n! {sources.NOTICE}\n"
    return heading + "".join(f"      {line}\n" for line in lines)


def unchecked(arguments: str) -> list[str]:
    """Lets the arguments have any type and rank. gfortran reads one line, and flang the other."""
    return [f"  !GCC$ ATTRIBUTES NO_ARG_CHECK :: {arguments}", f"  !DIR$ IGNORE_TKR {arguments}"]


def body(binding: Any, name: str) -> list[str]:
    """An interface body with the declarations that the standard prints."""
    printed = [
        line.strip() for line in str(binding).splitlines() if "ABSTRACT INTERFACE" not in line
    ]
    heading, *declarations = [line for line in printed if line and not line.startswith("USE")]
    result, arguments = re.findall(r"(.*?) ?\bMPIX?_\w+(\([\w, ]*\))$", heading)[0]
    kind = "FUNCTION" if result else "SUBROUTINE"
    lines = [f"{kind} {name}{arguments}", "  IMPORT"]
    for line in declarations + [f"{result} {name}"] * bool(result):
        if line.startswith("<type>"):
            buffers = line.removeprefix("<type> ")
            lines += unchecked(buffers.replace("(*)", ""))
            line = f"TYPE(*) {buffers}"
        lines.append(f"  {line}")
    # Programs commonly pass a scalar for the arrays that MPI_IN_PLACE makes these calls ignore.
    if re.fullmatch(r"MPI_I?alltoall[vw]", name, re.IGNORECASE):
        loose = re.findall(r"SENDCOUNTS|SDISPLS|\w+TYPES?", arguments)
        lines += unchecked(", ".join(loose))
    return [*lines, f"END {kind}"]


def block(heading: str, lines: list[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines), "END INTERFACE"]


def with_profiling(bodies: dict[str, Any], generic: str | None) -> list[str]:
    """The interfaces of a call's specific procedures, and the same for its PMPI_ name."""
    lines = [line for name, binding in bodies.items() for line in body(binding, name)]
    twins = [f"PROCEDURE({name}) :: P{name}" for name in bodies]
    if generic is None:
        return block("INTERFACE", lines) + twins
    if generic in bodies:
        # flang 19 lets a generic share its name only with an interface body.
        profiled = [line for name, binding in bodies.items() for line in body(binding, f"P{name}")]
        return block(f"INTERFACE {generic}", lines) + block(f"INTERFACE P{generic}", profiled)
    profiled = block(f"INTERFACE P{generic}", [f"PROCEDURE P{name}" for name in bodies])
    return block(f"INTERFACE {generic}", lines) + twins + profiled


def classic_interface(call: Call) -> list[str]:
    if not call.facts["attributes"]["f90_index_overload"]:
        return with_profiling({call.name: call.f90}, None)
    heading, declarations = str(call.f90).split("\n", 1)
    with_pointer = f"{heading}\n{declarations.replace(', BASEPTR', '')}\nTYPE(C_PTR) BASEPTR"
    return with_profiling({call.name: call.f90, f"{call.name}_cptr": with_pointer}, call.name)


def overload(binding: Any) -> list[str]:
    """What tells specific procedures apart. Addresses and counts are of the same kind."""
    return [each.type.replace("COUNT_KIND", "ADDRESS_KIND") for each in binding.parameters]


def f08_interfaces(calls: list[Call]) -> list[str]:
    generics: dict[str, dict[str, Any]] = {}
    for call in calls:
        # Procedures as arguments do not tell overloads apart, so those calls keep `_c`.
        is_distinct = any(each.type.startswith("PROCEDURE") for each in call.f08.parameters)
        specifics = generics.setdefault(call.name if is_distinct else call.facts["name"], {})
        if overload(call.f08) not in map(overload, specifics.values()):
            specifics[call.specific] = call.f08
    return [line for name, bodies in generics.items() for line in with_profiling(bodies, name)]


def types_module(abi: str) -> list[str]:
    lines = ["USE, INTRINSIC :: ISO_C_BINDING, ONLY: C_INT", "IMPLICIT NONE", "PRIVATE :: C_INT"]
    status = ["TYPE, BIND(C) :: MPI_Status", *(f"  {each}" for each in STATUS[abi]), "END TYPE"]
    return lines + integer_parameters(abi) + status


def handle_types() -> list[str]:
    lines = []
    for kind in HANDLE_TYPES.split():
        lines += [f"TYPE, BIND(C) :: MPI_{kind}", "  INTEGER(C_INT) :: MPI_VAL", "END TYPE"]
        for operator, word in (("==", "eq"), ("/=", "ne")):
            heading = f"ELEMENTAL LOGICAL FUNCTION tutti_{kind}_{word}(left, right)"
            operands = f"  TYPE(MPI_{kind}), INTENT(IN) :: left, right"
            lines += block(
                f"INTERFACE OPERATOR({operator})", [heading, "  IMPORT", operands, "END FUNCTION"]
            )
    kinds = {
        f"{name}{n}": f"{name}({n})" for name, each in SIZEOF_KINDS.items() for n in each.split()
    }
    kinds |= {f"{name}16": f"{name}({QUADRUPLE})" for name in ("real", "complex")}
    for name, kind in {"character": "character(*)", **kinds}.items():
        arguments = [
            f"{kind.upper()} :: x(..)",
            "INTEGER, INTENT(OUT) :: size",
            "INTEGER, OPTIONAL, INTENT(OUT) :: ierror",
        ]
        heading = f"SUBROUTINE tutti_sizeof_{name}(x, size, ierror)"
        lines += block(
            "INTERFACE MPI_Sizeof",
            [heading, *(f"  {each}" for each in arguments), "END SUBROUTINE"],
        )
    return lines


def f08_declarations(abi: str) -> list[str]:
    lines = features(True)
    for handle in sources.handles(with_synonyms=True):
        lines.append(
            f"TYPE({handle.kind}), PARAMETER :: {handle.name} = {handle.kind}({handle.value(abi)})"
        )
    for each in sources.sentinels(abi):
        # Each compiler has its own way to name a module's variables.
        declaration = SENTINELS[each.name][-1].format(each.name).replace("INTEGER", "INTEGER(4)")
        lines.append(declaration.replace(" ", f', TARGET, BIND(C, NAME="{each.in_f08}") :: ', 1))
    return lines


def f08_procedures(calls: list[Call]) -> list[str]:
    lines = []
    for heading, described in (
        ("ABSTRACT INTERFACE", standard.callbacks()),
        ("INTERFACE", standard.predefined_callbacks()),
    ):
        callbacks = [each for each in fortran.forms(described) if each.f08]
        bodies = [line for each in callbacks for line in body(each.f08, each.name)]
        # A stray INTENT in the standard would make MPI_TYPE_NULL_DELETE_FN unfit for its purpose.
        lines += block(heading, [line.replace(", INTENT(OUT)", "") for line in bodies])
    return lines + f08_interfaces([call for call in calls if call.f08])


def shared_parts() -> dict[str, str]:
    """The files that the modules of every ABI include."""
    calls = fortran.calls()
    parts = {
        "mpi_f08_types": handle_types(),
        "mpi": [line for call in calls if call.f90 for line in classic_interface(call)],
        "mpi_f08": f08_procedures(calls),
    }
    return {
        f"{name}.inc": f"! The part of the module {name} that every ABI has.\n! {sources.NOTICE}\n"
        + "".join(f"  {line}\n" for line in lines)
        for name, lines in parts.items()
    }


def modules(abi: str) -> str:
    uses = [
        "USE mpi_f08_types",
        "USE, INTRINSIC :: ISO_C_BINDING, ONLY: C_PTR",
        "IMPLICIT NONE",
        "PRIVATE :: C_PTR",
    ]
    contents = {
        "mpi_f08_types": types_module(abi),
        "mpi": uses + classic_declarations(abi),
        "mpi_f08": uses + f08_declarations(abi),
    }
    text = f"! Tutti's Fortran modules.\n! {sources.NOTICE}\n"
    for name, lines in contents.items():
        lines.append(f"INCLUDE '{name}.inc'")
        text += f"\nMODULE {name}\n" + "".join(f"  {line}\n" for line in lines) + "END MODULE\n"
    return text
