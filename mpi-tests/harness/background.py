"""Jobs that a test signals or reads while they run."""

import contextlib
import os
import select
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from .installed import Tutti
from .process import Environment, wait_or_end

PATIENCE_SECONDS = 30


class Background:
    """Its two output streams are one."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self.process = process

    def line(self) -> str:
        assert self.process.stdout
        assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0], "no output"
        line = self.process.stdout.readline()
        assert line, "the output has ended"
        return line.decode()

    def pids(self, ranks: int) -> list[int]:
        """From a line `pid RANK PID` of each rank, in the order of the ranks."""
        rows = sorted([int(word) for word in self.line().split()[1:]] for _ in range(ranks))
        return [pid for _, pid in rows]

    def finish(self) -> tuple[int, str]:
        """The status, and the output that has not been read."""
        output, _ = self.process.communicate(timeout=PATIENCE_SECONDS)
        return self.process.returncode, output.decode()


@contextlib.contextmanager
def launched(
    tutti: Tutti, *arguments: str | Path | int, env: Environment | None = None
) -> Iterator[Background]:
    # Under nohup, or in the background, the job would inherit signals that are ignored.
    process = subprocess.Popen(
        ["env", "--default-signal", *tutti.job(*arguments)],
        cwd=tutti.folder,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        bufsize=0,
        start_new_session=True,
    )
    with process:
        try:
            yield Background(process)
        finally:
            if process.poll() is None:
                wait_or_end(process, 0)


@contextlib.contextmanager
def ending(pids: Iterable[int]) -> Iterator[None]:
    """Checks that each of these processes lives now, and ends during the block or soon after."""
    with contextlib.ExitStack() as opened:
        descriptors = {pid: os.pidfd_open(pid) for pid in pids}
        for pid, descriptor in descriptors.items():
            opened.callback(os.close, descriptor)
            assert not select.select([descriptor], [], [], 0)[0], f"{pid} has died early"
        yield
        for pid, descriptor in descriptors.items():
            assert select.select([descriptor], [], [], PATIENCE_SECONDS)[0], f"{pid} lives on"
