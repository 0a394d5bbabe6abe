"""The other libraries' extensions that need no code of their own: programs must still load."""

from dataclasses import dataclass

MPICH, OPEN_MPI, MPICH_AND_STANDARD = ("mpich",), ("openmpi",), ("mpich", "standard")
HANDLES = {"comm": "MPI_Comm", "win": "MPI_Win", "session": "MPI_Session"}

PERSISTENT = """Allgather Allgatherv Allreduce Alltoall Alltoallv Alltoallw Barrier Bcast Exscan
    Gather Gatherv Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall Neighbor_alltoallv
    Neighbor_alltoallw Reduce Reduce_scatter Reduce_scatter_block Scan Scatter Scatterv"""

# What Open MPI 4 and MPICH 4 named a call before the standard had it, and in which ABI.
FORMER_NAMES = {
    **{f"MPI_{each}_init": (f"MPIX_{each}_init", OPEN_MPI) for each in PERSISTENT.split()},
    **{
        f"MPI_Remove_error_{each}": (f"MPIX_Delete_error_{each}", MPICH)
        for each in ("class", "code", "string")
    },
}


@dataclass(frozen=True)
class Lacking:
    name: str
    parameters: list[str]
    abis: tuple[str, ...]
    is_in_fortran: bool

    @property
    def blamed(self) -> str | None:
        """The parameter whose error handler gets the error."""
        return next((each for each in self.parameters if each in HANDLES), None)


def lacking(abis: tuple[str, ...], calls: dict[str, str], in_fortran: bool) -> list[Lacking]:
    """A call that starts with a buffer also has a large-count form."""
    return [
        Lacking(name + suffix, parameters.split(), abis, in_fortran)
        for name, parameters in calls.items()
        for suffix in ["", "_c"][: 1 + parameters.startswith("buf ")]
    ]


MESSAGE = "buf count datatype rank tag comm"
CALLBACKS = "query_fn free_fn cancel_fn poll_fn wait_fn"
ACCESS = "buf count datatype rank displacement target_count target_datatype index win"

STREAMS_AND_THREADS = {
    "MPIX_Stream_create": "info stream",
    "MPIX_Stream_free": "stream",
    "MPIX_Stream_comm_create": "comm stream newcomm",
    "MPIX_Stream_comm_create_multiplex": "comm count streams newcomm",
    "MPIX_Comm_get_stream": "comm index stream",
    "MPIX_Start_progress_thread": "stream",
    "MPIX_Stop_progress_thread": "stream",
    "MPIX_Stream_send": f"{MESSAGE} source_index dest_index",
    "MPIX_Stream_isend": f"{MESSAGE} source_index dest_index request",
    "MPIX_Stream_recv": f"{MESSAGE} source_index dest_index status",
    "MPIX_Stream_irecv": f"{MESSAGE} source_index dest_index request",
    "MPIX_Send_enqueue": MESSAGE,
    "MPIX_Isend_enqueue": f"{MESSAGE} request",
    "MPIX_Recv_enqueue": f"{MESSAGE} status",
    "MPIX_Irecv_enqueue": f"{MESSAGE} request",
    "MPIX_Wait_enqueue": "request status",
    "MPIX_Waitall_enqueue": "count requests statuses",
    "MPIX_Allreduce_enqueue": "buf recvbuf count datatype op comm",
    "MPIX_Threadcomm_init": "comm threads newcomm",
    "MPIX_Threadcomm_free": "threadcomm",
    "MPIX_Threadcomm_start": "comm",
    "MPIX_Threadcomm_finish": "comm",
}
CALLBACKS_WITH_STATE = {
    "MPIX_Async_start": "poll_fn state stream",
    "MPIX_Async_get_state": "thing",
    "MPIX_Async_spawn": "thing poll_fn state stream",
    "MPIX_Op_create_x": "function destructor commute state op",
    **{
        f"MPIX_{kind}_create_errhandler_x": "function destructor state errhandler"
        for kind in ("Comm", "File", "Session", "Win")
    },
}
# MPICH declares these in its header for the standard ABI too.
FOR_FILE_LIBRARIES = {
    "MPIX_Grequest_start": f"{CALLBACKS} state request",
    "MPIX_Grequest_class_create": f"{CALLBACKS} class",
    "MPIX_Grequest_class_allocate": "class state request",
    "MPIX_Type_iov": "datatype offset iov most length",
    "MPIX_Type_iov_len": "datatype most_bytes length bytes",
}
INTELS_NOTIFICATIONS = {
    "MPIX_Win_create_notify": "win count",
    "MPIX_Win_free_notify": "win",
    "MPIX_Win_get_notify": "win index notification",
    "MPIX_Win_set_notify": "win index notification",
    "MPIX_Win_get_notify_request": "win index expected request",
    "MPIX_Get_notify": ACCESS,
    "MPIX_Put_notify": ACCESS,
}
OPEN_MPIS = {
    "MPI_Session_set_info": "session info",
    "OMPI_Affinity_str": "format bound binding exists",
}

LACKING = [
    *lacking(MPICH, STREAMS_AND_THREADS, in_fortran=True),
    *lacking(MPICH, CALLBACKS_WITH_STATE, in_fortran=False),
    *lacking(MPICH_AND_STANDARD, FOR_FILE_LIBRARIES, in_fortran=False),
    *lacking(MPICH_AND_STANDARD, INTELS_NOTIFICATIONS, in_fortran=True),
    *lacking(OPEN_MPI, OPEN_MPIS, in_fortran=False),
]


def only_in(abis: tuple[str, ...]) -> str:
    """The attribute that keeps an item to these ABIs."""
    conditions = ", ".join(f'abi = "{each}"' for each in abis)
    return f"#[cfg({conditions if len(abis) == 1 else f'any({conditions})'})] "
