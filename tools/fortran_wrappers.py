"""Makes the Rust wrappers that Fortran programs call, and their exported names."""

import re

import extensions
import fortran
import sources
import standard
from fortran import Call

HANDLE = re.compile(
    r"MPI_(Comm|Datatype|Errhandler|File|Group|Info|Message|Op|Request|Session|Win)$"
)
IN_MPICH = '#[cfg(abi = "mpich")] '
NOT_IN_MPICH = '#[cfg(not(abi = "mpich"))] '
OWNERS = {"Comm": "MPI_Comm", "Type": "MPI_Datatype", "Win": "MPI_Win"}

# Calls that hand all their arguments to a function written by hand.
DELEGATED = {
    "MPI_Keyval_create": "attributes::create_keyval::<MPI_Comm, c_int>",
    "MPI_Attr_put": "attributes::set_attr::<MPI_Comm, c_int>",
    "MPI_Attr_get": "attributes::get_attr::<MPI_Comm, c_int>",
    **{
        f"MPI_{kind}_{verb}": f"attributes::{verb}::<{handle}, MPI_Aint>"
        for kind, handle in OWNERS.items()
        for verb in ("create_keyval", "set_attr", "get_attr")
    },
    **{
        f"MPI_{kind}_create_errhandler": f"callbacks::create_errhandler::<MPI_{kind}>"
        for kind in ("Comm", "File", "Session", "Win")
    },
    "MPI_Op_create": "callbacks::create_op::<c_int>",
    "MPI_Op_create_c": "callbacks::create_op::<MPI_Count>",
    "MPI_Grequest_start": "callbacks::start_request",
}

# Further names of a call: its overload for TYPE(C_PTR), or what it was called before MPI-2.
SECOND_NAMES = {
    **{
        f"MPI_{name}": f"MPI_{name}_cptr"
        for name in ("Alloc_mem", "Win_allocate", "Win_allocate_shared", "Win_shared_query")
    },
    **{
        f"MPI_Comm_{verb}_errhandler": f"MPI_Errhandler_{verb}" for verb in ("create", "get", "set")
    },
}

SPAWNED = "arg::at_root(root, comm, arg::length::<c_int>(count))"

# Arguments that their name alone explains.
BY_NAME = {
    "array_of_errcodes": "arg::errcodes({0})",
    "weights": "arg::weights({0})",
    "sourceweights": "arg::weights({0})",
    "destweights": "arg::weights({0})",
    "array_of_indices": "arg::Indices::some({0}, outcount).c()",
    "buflen": "text::Room::new({0}).c()",
    "pset_len": "text::Room::new({0}).c()",
    "argv": "text::arguments({0}, {0}_length, 0, arg::at_root(root, comm, 1)).c()",
    "array_of_argv": f"text::argument_lists({{0}}, {{0}}_length, {SPAWNED}).c()",
    "array_of_commands": f"text::commands({{0}}, {{0}}_length, {SPAWNED}).c()",
    "buffer_addr": "arg::Detached({0}).c()",
}


def array_length(call: Call, name: str) -> str:
    """How many handles an array holds."""
    if name == "array_of_info":
        return SPAWNED
    if name in ("sendtypes", "recvtypes"):
        if "eighbor" in call.name:
            return f"arg::{'destinations' if name == 'sendtypes' else 'sources'}(comm)"
        return f"arg::peers(comm, {name[:4]}buf)"
    length = call.fact(name)["length"]
    return f"arg::length::<{dict(standard.signature(call.c).parameters)[length]}>({length})"


def converted(call: Call, name: str, kind: str) -> str:
    """The Rust expression that gives C its argument `name`, of type `kind`."""
    if name not in call.arguments:
        return "0" if kind == "c_int" else "std::ptr::null_mut()"
    facts, pointee = call.fact(name), kind.split()[-1]
    if name in BY_NAME:
        return BY_NAME[name].format(name)
    if name == "index" and "any" in call.name:
        return "arg::Indices::one(index).c()"
    if name in call.choices:
        return f"arg::buffer({name})"
    if pointee == "MPI_Status":
        return f"arg::status({name})"
    if pointee == "c_char":
        if facts["param_direction"] == "out":
            return f"text::Written::new({name}, {name}_length).c()"
        is_prose = call.name.endswith(("_set_name", "_error_string"))
        return f"text::Text::{'indented' if is_prose else 'new'}({name}, {name}_length).c()"
    if not kind.startswith("*"):
        return f"arg::{'handle' if HANDLE.match(kind) else 'value'}({name})"
    if not HANDLE.match(pointee):
        return f"{name}.cast()"
    if facts["length"] is not None:
        return f"arg::Handles::new({name}, || {array_length(call, name)}).c()"
    if facts["param_direction"] == "in":
        return f"&mut arg::handle({name})"
    return f"arg::Changed::{facts['param_direction']}({name}).c()"


def string_lengths(call: Call) -> list[str]:
    strings = [each for each in (call.f08 or call.f90).parameters if "CHARACTER" in each.type]
    return [f"{each.name.lower()}_length" for each in strings]


def head(call: Call, name: str) -> str:
    return f"{name}({' '.join(call.arguments)}; {' '.join(string_lengths(call))})"


def wrapper(call: Call) -> str:
    signature = standard.signature(call.c)
    given = ", ".join(call.arguments[:-1] + string_lengths(call))
    if call.name in DELEGATED:
        body = f'{DELEGATED[call.name]}("{call.name}", {given})'
    elif call.name.startswith("MPI_Register_datarep"):
        body = f"callbacks::register_datarep({call.name}, {given})"
    else:
        body = f"{call.name}({', '.join(converted(call, *each) for each in signature.parameters)})"
    if call.name in ("MPI_Init", "MPI_Init_thread"):
        body = f'copies::unless_integers_are_wide("{call.name}", || {body})'
    if signature.result == "f64":
        return f"wrapper!({head(call, call.name.lower())} -> clock::Real = clock::real({body}));"
    if "ierror" in call.arguments:
        return f"wrapper!({head(call, call.name.lower())} = arg::finish(ierror, {body}));"
    return f"wrapper!({head(call, call.name.lower())} -> {signature.result} = {body});"


def detach_wrapper(call: Call) -> str:
    """Before mpi_f08, `buffer_addr` is the buffer itself, and must be left alone."""
    text = wrapper(call).replace(call.name.lower(), f"{call.name.lower()}_classic")
    text = text.replace("arg::Detached(buffer_addr).c()", "std::ptr::from_mut(&mut 0usize).cast()")
    return text.replace("buffer_addr", "_buffer_addr")


def buffer_use(call: Call) -> str:
    name = call.name.removesuffix("_c").lower()
    if re.search(r"get_address|free_mem|win_detach|_end$", name):
        return "Never"
    if re.search(r"_p(send|recv)_init", name):
        return "Open"
    if "request" in call.arguments and "win" not in call.arguments:
        return "UntilCompletion"
    return (
        "Open" if "win" in call.arguments or re.search(r"attach|_begin$", name) else "UntilReturn"
    )


def choice(call: Call, name: str) -> str:
    position = call.arguments.index(name)
    following = [call.fact(each)["kind"] for each in call.arguments[position + 1 : position + 3]]
    is_divided = re.search(r"gather|scatter|alltoall|reduce|scan", call.name.lower())
    is_described = following[1:] == ["DATATYPE"] and following[0] != "BUFFER" and not is_divided
    is_described = is_described and call.arguments[position + 1].endswith("count")
    is_written = not call.fact(name)["constant"]
    return (
        f"Choice {{ position: {position}, is_written: {str(is_written).lower()}, "
        f"is_described: {str(is_described).lower()} }}"
    )


def section_wrapper(call: Call) -> str:
    kinds = dict(standard.signature(call.c).parameters)
    owners = [
        f"Some(({position}, blame::<{kinds[name]}>))"
        for position, name in enumerate(call.arguments)
        if kinds.get(name) in ("MPI_Comm", "MPI_Win", "MPI_File", "MPI_Session")
    ]
    choices = ", ".join(choice(call, name) for name in call.choices)
    description = (
        f'Procedure {{ name: "{call.name}", choices: &[{choices}], '
        f"has_large_counts: {str(call.is_large).lower()}, lasts: Use::{buffer_use(call)}, "
        f"owner: {owners[0] if owners else 'None'} }}"
    )
    name = call.name.lower()
    return f"section_wrapper!({head(call, f'{name}_sections')} = {name}, {description});"


def f08_name(target: str, name: str) -> str:
    prefix, rest = name.lower().split("_", 1)
    return f'f08_names!({target} "{prefix}" "_{rest}");'


def classic_name(target: str, name: str) -> str:
    return f'classic_names!({target}, "{name.lower()}" "{name.upper()}");'


def extension_names(call: Call) -> list[str]:
    """What the vendors call it besides."""
    target, names = call.name.lower(), [call.name]
    lines = []
    if call.name in extensions.FORMER_NAMES:
        former, abis = extensions.FORMER_NAMES[call.name]
        names.append(former)
        lines += [classic_name(target, former), f08_name(target, f"{former}_f08")]
        if abis == extensions.MPICH:
            lines.append(f08_name(target, f"{former.replace('MPIX', 'MPI')}_f08"))
        lines = [extensions.only_in(abis) + line for line in lines]
    for name in filter(lambda name: name.startswith("MPIX_"), names):
        symbols = ", ".join(f'"{p}{name}{suffix}"' for p in ("", "P") for suffix in ("_f", "_f08"))
        export = f"crate::abi::alias::export!({target}: {symbols});"
        lines.append(extensions.only_in(extensions.OPEN_MPI) + export)
    return lines


def lacking(call: extensions.Lacking) -> list[str]:
    """One wrapper serves all three methods, since it reads no buffer."""
    name, blamed = call.name.lower(), call.blamed
    arguments = " ".join(each if each == blamed else f"_{each}" for each in call.parameters)
    handle = f"arg::handle::<{extensions.HANDLES[blamed]}>({blamed})" if blamed else "MPI_COMM_NULL"
    refusal = f'crate::abi::lacking::refuse("{call.name}", {handle})'
    lines = [
        f"wrapper!({name}({arguments} ierror;) = arg::finish(ierror, {refusal}));",
        *[classic_name(name, call.name)] * (not name.endswith("_c")),
        f08_name(name, name + ("_f08ts" if "buf" in call.parameters else "_f08")),
    ]
    return [extensions.only_in(extensions.MPICH) + line for line in lines]


def is_unprofiled_in_mpich(call: Call) -> bool:
    """Its mpi_f08 hides calls without a buffer from C's tools, so a tool counts them in Fortran."""
    return bool(call.f08 and not call.choices and call.name not in DELEGATED)


def definitions(call: Call) -> list[str]:
    """The wrappers of a call, and their names."""
    name = call.name.lower()
    has_classic_use = call.f90 and "buffer_addr" not in call.arguments
    is_unused_in_mpich = is_unprofiled_in_mpich(call) and not has_classic_use
    lines = [NOT_IN_MPICH * is_unused_in_mpich + wrapper(call)]
    if call.f90:
        target = name
        if "buffer_addr" in call.arguments:
            lines.append(detach_wrapper(call))
            target += "_classic"
        for each in filter(None, [call.name, SECOND_NAMES.get(call.name)]):
            lines.append(classic_name(target, each))
    if not call.f08:
        return lines
    target = f"{name}_sections" if call.choices else name
    if call.choices:
        lines.append(section_wrapper(call))
    if call.choices and not call.is_large:
        lines.append('#[cfg(abi = "openmpi")] ' + f08_name(name, f"{name}_f08"))
    if is_unprofiled_in_mpich(call):
        lines.append(NOT_IN_MPICH + f08_name(target, call.specific))
        target += "_unprofiled"
        text = wrapper(call).replace(name, target, 1).replace(f"{call.name}(", f"P{call.name}(")
        lines += [IN_MPICH + text, IN_MPICH + f08_name(target, call.specific)]
    else:
        lines.append(f08_name(target, call.specific))
    if call.is_large:
        in_mpich_4 = call.specific.replace("_c_f08", "_f08") + "_large"
        lines.append(IN_MPICH + f08_name(target, in_mpich_4))
    return lines


def declaration(call: Call) -> str:
    signature = standard.signature(call.c)
    parameters = ", ".join(f"_: {kind}" for _, kind in signature.parameters)
    names = [call.name] + [f"P{call.name}"] * is_unprofiled_in_mpich(call)
    return "\n".join(f"    pub fn {name}({parameters}) -> {signature.result};" for name in names)


def text() -> str:
    calls = [call for call in fortran.calls() if call.c]
    variables = [
        f'    "{each.name.lower()}" {each.standard:#x} {each.mpich:#x} {each.open_mpi}'
        for each in sources.handles(with_synonyms=True)
    ]
    lines = [
        "//! The wrapper of each call, and its names.",
        f"//! {sources.NOTICE}",
        "",
        "use super::section::{self, Choice, Procedure, Use, blame};",
        "use super::{Ref, argument as arg, attributes, callbacks, clock, copies, text};",
        "use crate::abi::prelude::*;",
        "",
        "// By these names the calls are not inlined into their wrappers.",
        '#[allow(dead_code, clashing_extern_declarations)]\nunsafe extern "C-unwind" {',
        *map(declaration, calls),
        "}",
        *(line for call in calls for line in ["", *definitions(call), *extension_names(call)]),
        *(
            line
            for call in extensions.LACKING
            if call.is_in_fortran
            for line in ["", *lacking(call)]
        ),
        "",
        "handle_variables! {",
        *variables,
        "}",
    ]
    return "\n".join(lines) + "\n"
