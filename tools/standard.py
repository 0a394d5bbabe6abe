"""The standard's calls, as pympistandard describes them, and their spelling in Rust."""

import re
from dataclasses import dataclass
from typing import Any

import pympistandard

RUST_NAMES = {"int": "c_int", "char": "c_char", "void": "c_void", "double": "f64"}


@dataclass(frozen=True)
class Signature:
    """A C function, with its types spelled in Rust."""

    name: str
    parameters: tuple[tuple[str, str], ...]
    result: str

    def types(self) -> list[str]:
        return [kind for _, kind in self.parameters] + [self.result]


def is_callback(kind: str) -> bool:
    return re.search(r"_function(_c)?$", kind) is not None


def rust_type(parameter: Any) -> str:
    base = parameter.base_type.rstrip("*")
    kind = RUST_NAMES.get(base, base)
    if is_callback(kind):
        return str(kind)
    declaration = str(parameter)
    if declaration.endswith("[][3]"):
        return "*mut [c_int; 3]"
    # The description has this for MPI_Info_create_env, where every header has `char *argv[]`.
    if declaration == "char argv[]":
        return "*mut *mut c_char"
    for level in range(declaration.count("*") + declaration.count("[")):
        kind = (
            f"*const {kind}" if level == 0 and declaration.startswith("const ") else f"*mut {kind}"
        )
    return str(kind)


def signature(binding: Any) -> Signature:
    named = [parameter for parameter in binding.parameters if "ldots" not in str(parameter)]
    result = str(binding).split()[0]
    parameters = tuple((parameter.name, rust_type(parameter)) for parameter in named)
    return Signature(binding.name, parameters, RUST_NAMES.get(result, result))


def procedures() -> list[Any]:
    if not pympistandard.PROCEDURES:
        pympistandard.use_api_version(1)
    return list(pympistandard.PROCEDURES.values())


def callbacks() -> list[Any]:
    procedures()
    return list(pympistandard.CALLBACKS.values())


def predefined_callbacks() -> list[Any]:
    procedures()
    return list(pympistandard.PREDEFINED_FUNCTIONS.values())


def c_bindings(described: list[Any]) -> list[Any]:
    """The C form of each call or callback that has one, and its large-count form."""
    in_c = [each for each in described if each.express.iso_c]
    large = [each.express.embiggen.iso_c for each in in_c if each.has_embiggenment()]
    return [each.express.iso_c for each in in_c] + large


def c_calls() -> dict[str, Signature]:
    calls = {binding.name: signature(binding) for binding in c_bindings(procedures())}
    # The standard ABI's header has these two, although their plain forms take large counts already.
    for name in ("MPI_Precv_init", "MPI_Psend_init"):
        calls[f"{name}_c"] = Signature(f"{name}_c", calls[name].parameters, calls[name].result)
    return dict(sorted(calls.items()))
