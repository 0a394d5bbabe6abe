"""The one description from which the Fortran wrappers, mpif.h and the modules are made."""

from dataclasses import dataclass
from typing import Any

from pympistandard.procedure import Procedure

import standard

# The fault-tolerance calls. Each parameter is like that of a standard call: "name=call.parameter".
COMM, GROUP = "comm=comm_dup.comm", "failed_group=comm_group.group"
FLAG, NEWCOMM, REQUEST = (
    "flag=unpack.position",
    "newcomm=comm_idup.newcomm",
    "request=comm_idup.request",
)
EXTENSIONS = {
    "MPIX_Comm_revoke": [COMM],
    "MPIX_Comm_is_revoked": [COMM, "flag=comm_test_inter.flag"],
    "MPIX_Comm_agree": [COMM, FLAG],
    "MPIX_Comm_iagree": [COMM, FLAG, REQUEST],
    "MPIX_Comm_shrink": [COMM, NEWCOMM],
    "MPIX_Comm_ishrink": [COMM, NEWCOMM, REQUEST],
    "MPIX_Comm_get_failed": [COMM, GROUP],
    "MPIX_Comm_ack_failed": [COMM, "num_to_ack=comm_split.key", "num_acked=comm_size.size"],
    "MPIX_Comm_failure_ack": [COMM],
    "MPIX_Comm_failure_get_acked": [COMM, GROUP],
}


@dataclass(frozen=True)
class Call:
    """A call in its plain or its large-count form. The last three are pympistandard's bindings."""

    name: str
    is_large: bool
    facts: dict[str, Any]
    c: Any
    f90: Any
    f08: Any

    @property
    def arguments(self) -> list[str]:
        return [parameter.name.lower() for parameter in (self.f08 or self.f90).parameters]

    def fact(self, argument: str) -> Any:
        return next(each for each in self.facts["parameters"] if each["name"] == argument)

    @property
    def choices(self) -> list[str]:
        """The buffers that may have any type and rank in mpi_f08."""
        return (
            [each.name for each in self.f08.parameters if "(..)" in each.type] if self.f08 else []
        )

    @property
    def specific(self) -> str:
        """The standard's name for the procedure in mpi_f08."""
        return self.name + ("_f08ts" if self.choices else "_f08")


def extension(name: str, parameters: list[str]) -> Any:
    known = {each.name: each._parseset for each in standard.procedures()}

    def like(parameter: str) -> dict[str, Any]:
        new, model = parameter.split("=")
        call, old = model.split(".")
        facts = next(each for each in known[f"mpi_{call}"]["parameters"] if each["name"] == old)
        return {**facts, "name": new, "kind": facts["kind"].removeprefix("POLY")}

    described = [like(each) for each in [*parameters, "ierror=comm_dup.ierror"]]
    return Procedure(name, {**known["mpi_comm_dup"], "name": name, "parameters": described})


def forms(described: list[Any]) -> list[Call]:
    found = []
    for each in described:
        facts, plain = each._parseset, each.express
        if plain.f90 or plain.f08:
            found.append(Call(facts["name"], False, facts, plain.iso_c, plain.f90, plain.f08))
        if plain.f08 and each.has_embiggenment():
            large = plain.embiggen
            found.append(Call(facts["name"] + "_c", True, facts, large.iso_c, None, large.f08))
    return sorted(found, key=lambda call: call.name)


def calls() -> list[Call]:
    """Every call that Fortran has, but for MPI_Sizeof, which is overloaded on types."""
    described = [each for each in standard.procedures() if each.name != "mpi_sizeof"]
    return forms(described + [extension(*each) for each in EXTENSIONS.items()])
