"""Downloads and compiled outside code, kept between runs and shared by runs that overlap."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = USER_CACHE / "tutti"


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Holds the lock that belongs to `path`, against other threads and other processes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached_folder(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Returns `folder`, first calling `fill` on it unless an earlier call ran to its end.

    It is filled in place, because virtual environments cannot be moved.
    """
    complete = folder / ".complete"
    with exclusive(folder):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder
