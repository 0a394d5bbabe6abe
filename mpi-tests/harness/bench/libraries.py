"""The libraries that are compared. Each peer is tuned by its own settings; Tutti has none set."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from ..packages import peer
from ..process import Command, Outcome, run
from ..toolchain import Toolchain, peer_toolchain, toolchain

CORES = len(os.sched_getaffinity(0))
TUTTI = "tutti"
TCP = "-genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo"
MPICH_OFI = f"-genv MPIR_CVAR_CH4_NETMOD ofi {TCP}"
MPICH5_VARIANTS = {
    "mpich5": "",
    "mpich5-ofi": MPICH_OFI,
    "mpich5-vci": f"{MPICH_OFI} -genv MPIR_CVAR_CH4_NUM_VCIS 8",
    "mpich5-async": f"{MPICH_OFI} -genv MPIR_CVAR_ASYNC_PROGRESS 1",
}


@dataclass(frozen=True)
class Library:
    name: str
    toolchain: Toolchain
    launcher: Command
    local: str = ""
    """Launcher flags for one host."""
    roomy: str = ""
    """More flags, when every rank has a core."""
    crowded: str = ""
    """More flags, when ranks share cores."""
    alone: str = ""
    """More flags for a lone rank, whose threads need every core."""
    fabric: str = ""
    """In place of `local`: TCP on loopback, with shared memory off."""

    def run(
        self, ranks: int, command: Command, folder: Path, timeout: float, over_tcp: bool = False
    ) -> Outcome | None:
        """A peer's failure is reported and gives None. Tutti's ends the comparison."""
        flags = [
            self.fabric if over_tcp else self.local,
            self.alone if ranks == 1 else self.crowded if ranks > CORES else self.roomy,
        ]
        words = [*self.launcher, *" ".join(flags).split(), "-n", ranks, *command]
        outcome = run(
            words,
            cwd=folder,
            timeout=timeout,
            env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        )
        if self.name == TUTTI or not (outcome.status or outcome.timed_out):
            return outcome.check()
        print(f"{outcome.ending} from {outcome.command}\n{outcome.tail(3)}", file=sys.stderr)
        return None


def library(name: str, prefix: Path) -> Library:
    match name:
        case "openmpi5" | "openmpi5-ucx":
            ucx = "-x UCX_TLS=sm,self --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
            return Library(
                name,
                peer_toolchain("ompi5"),
                [peer("ompi5") / "bin/mpiexec", "--allow-run-as-root"],
                local=f"{ucx} --mca btl self"
                if "ucx" in name
                else "--mca pml ob1 --mca btl self,sm",
                roomy="--bind-to core",
                crowded="--oversubscribe",
                alone="--bind-to none",
                fabric="--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo",
            )
        case "openmpi4":
            return Library(
                name,
                toolchain("openmpi", prefix, fortran=True),
                ["mpiexec.openmpi", "--allow-run-as-root"],
                local="--mca pml ob1 --mca btl self,vader",
                roomy="--bind-to core",
                crowded="--oversubscribe",
            )
        case "intel":
            return Library(
                name,
                peer_toolchain("impi"),
                [peer("impi") / "bin/mpiexec"],
                local="-genv I_MPI_FABRICS shm",
                crowded="-genv I_MPI_THREAD_YIELD 2 -genv I_MPI_SPIN_COUNT 1",
                fabric=f"-genv I_MPI_FABRICS ofi -genv FI_PROVIDER_PATH {peer('impi')}/lib {TCP}",
            )
        case "mpich4":
            compilers = toolchain("mpich", prefix, fortran=True)
            return Library(name, compilers, ["mpiexec.mpich"], roomy="-bind-to core")
        case _ if name in MPICH5_VARIANTS:
            return Library(
                name,
                peer_toolchain("mpich5"),
                [peer("mpich5") / "bin/mpiexec"],
                local=MPICH5_VARIANTS[name],
                roomy="-bind-to core",
                fabric=f"-genv MPIR_CVAR_NOLOCAL 1 {MPICH_OFI}",
            )
        case _:
            libfabric = f"-genv TUTTI_LIBFABRIC {peer('mpich5')}/lib/libfabric.so.1"
            return Library(
                TUTTI,
                toolchain("standard", prefix),
                [prefix / "bin/mpiexec"],
                fabric=f"-genv TUTTI_TRANSPORT fabric {TCP} {libfabric}",
            )


def contenders(peers: str, prefix: Path) -> list[Library]:
    return [library(name, prefix) for name in [*peers.split(), TUTTI]]
