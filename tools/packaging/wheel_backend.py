"""The build backend (PEP 517) that pip calls: it runs `make` and packs dist/ as a wheel's data.

It needs only the standard library of Python 3.8, so building downloads nothing but crates.
"""

from __future__ import annotations

import base64
import hashlib
import os
import platform
import re
import subprocess
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

DIST = Path("dist")
PARTS = ("bin", "include", "lib", "share")


def field(file: str, name: str) -> str:
    return str(re.findall(rf'^{name} = "(.*)"', Path(file).read_text(), re.MULTILINE)[0])


def release() -> str:
    return f"{field('pyproject.toml', 'name').replace('-', '_')}-{field('Cargo.toml', 'version')}"


def metadata() -> str:
    return (
        "Metadata-Version: 2.4\n"
        f"Name: {field('pyproject.toml', 'name')}\n"
        f"Version: {field('Cargo.toml', 'version')}\n"
        f"Summary: {field('pyproject.toml', 'description')}\n"
        f"License-Expression: {field('pyproject.toml', 'license')}\n"
    )


def signpost() -> bytes:
    """An empty lib/libmpi.so that needs Tutti's MPICH library: the file that mpi4py opens first."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libmpi.so")
        flags = ["-shared", "-nostdlib", "-Wl,-rpath,$ORIGIN/tutti,--no-as-needed"]
        inputs = [str(DIST / "lib/tutti/libmpi.so.12"), "-x", "c", os.devnull]
        subprocess.run(["cc", *flags, *inputs, "-o", str(library)], check=True)
        return library.read_bytes()


def prefix_files() -> Iterator[tuple[str, bytes, int]]:
    """Each file's name, contents and mode. A wheel cannot hold symbolic links."""
    for path in sorted(path for part in PARTS for path in (DIST / part).rglob("*")):
        name = path.relative_to(DIST).as_posix()
        if path.is_symlink() and path.suffix == ".so":
            # A linker script, because a copy could be loaded beside the original.
            yield name, f"INPUT({path.resolve().name})\n".encode(), 0o644
        elif path.is_file():
            yield name, path.read_bytes(), 0o755 if os.access(path, os.X_OK) else 0o644
    yield "lib/libmpi.so", signpost(), 0o755


def platform_tag() -> str:
    """Names the oldest glibc that has every symbol version which the prefix asks for (PEP 600)."""
    library, own = platform.libc_ver()
    if library != "glibc":
        return f"linux_{platform.machine()}"
    files = [path for part in PARTS for path in (DIST / part).rglob("*") if path.is_file()]
    binaries = [str(path) for path in files if path.read_bytes().startswith(b"\x7fELF")]
    listing = subprocess.check_output(["readelf", "--version-info", "--wide", *binaries], text=True)
    # A version that is no number, such as GLIBC_ABI_DT_RELR, is known only to be in the builder's.
    needed = [name if name[0] == "2" else own for name in re.findall(r": GLIBC_(\S+)", listing)]
    return f"manylinux_2_{max(int(name.split('.')[1]) for name in needed)}_{platform.machine()}"


def record_line(name: str, contents: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    subprocess.run(["make"], check=True)
    tag = f"py3-none-{platform_tag()}"
    info = f"{release()}.dist-info"
    description = f"Wheel-Version: 1.0\nGenerator: tutti\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files = [(f"{release()}.data/data/{name}", data, mode) for name, data, mode in prefix_files()]
    files.append((f"{info}/METADATA", metadata().encode(), 0o644))
    files.append((f"{info}/WHEEL", description.encode(), 0o644))
    record = "".join(record_line(name, data) for name, data, _ in files) + f"{info}/RECORD,,\n"
    files.append((f"{info}/RECORD", record.encode(), 0o644))

    wheel = Path(wheel_directory, f"{release()}-{tag}.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, data, mode in files:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | mode) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    tracked = subprocess.check_output(["git", "ls-files"], text=True).splitlines()
    sdist = Path(sdist_directory, f"{release()}.tar.gz")
    with tarfile.open(sdist, "w:gz") as archive, tempfile.NamedTemporaryFile("w") as info:
        for name in tracked:
            archive.add(name, f"{release()}/{name}")
        info.write(metadata())
        info.flush()
        archive.add(info.name, f"{release()}/PKG-INFO")
    return sdist.name
