"""Fetches the suite from Debian's source package and generates the files that configure would."""

import re
import shutil
import zlib
from pathlib import Path

from ..cache import CACHE, cached_folder
from ..process import CommandFailed, prepare
from ..runner import scratch_folder

VERSION = "4.0.2"
RELEASE = "bookworm"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
POOL_TYPES = "MPI_INT,MPI_INT:4+MPI_DOUBLE:8"
TEMPLATES = ["**/f77/*/*.h.in", "romio/misc.c.in", "maint/testmerge.in"]
TEMPLATE_VALUES = {
    "F77_MPI_ADDRESS": "integer*8",
    "F77_MPI_OFFSET": "integer*8",
    "LL": "lld",
    "PERL": "perl",
}

# What configure finds with gcc and gfortran on 64-bit Linux.
FEATURES = """
    F77_NAME_LOWER_USCORE HAVE_DOUBLE__COMPLEX HAVE_FLOAT__COMPLEX HAVE_FORTRAN_BINDING
    HAVE_GETRUSAGE HAVE_H_ADDR_LIST HAVE_INTTYPES_H HAVE_LONG_DOUBLE HAVE_LONG_DOUBLE__COMPLEX
    HAVE_LONG_LONG HAVE_MEMORY_H HAVE_MPI_IO HAVE_MPI_SPAWN HAVE_MPI_WIN_CREATE HAVE_PTHREAD_H
    HAVE_STDARG_H HAVE_STDINT_H HAVE_STDLIB_H HAVE_STRDUP HAVE_STRINGS_H HAVE_STRING_H
    HAVE_SYS_RESOURCE_H HAVE_SYS_STAT_H HAVE_SYS_TIME_H HAVE_SYS_TYPES_H HAVE_UNISTD_H HAVE_USLEEP
    HAVE__BOOL HAVE_MPI_INTEGER16 MPIO_USES_MPI_REQUEST STDC_HEADERS USE_LONG_DOUBLE_COMPLEX
"""
VALUES = {
    "POINTERINT_t": "long",
    "SIZEOF_INT": "4",
    "SIZEOF_LONG": "8",
    "SIZEOF_LONG_LONG": "8",
    "SIZEOF_MPI_OFFSET": "8",
    "SIZEOF_SHORT": "2",
    "SIZEOF_VOID_P": "8",
    "THREAD_PACKAGE_NAME": "THREAD_PACKAGE_POSIX",
}

# How the templates of the Fortran 90 file tests follow from the Fortran 77 ones.
F90_EDITS = {
    r'(filename=".*)f\.f"': r'\1f90.f90"',
    r"include.*iooffset.*": "integer (kind=MPI_OFFSET_KIND)offset",
    r"include.*mpif.*": "use mpi",
    r"fheader": "f90header",
    r"^C": "!",
    r".*implicit *none.*\n": "",
}

# Mistakes that MPICH happens to forgive. No repair changes what a program checks.
REPAIRS = [
    # They take a datatype's handle for an int.
    ("coll/nonblocking2.c", r"\bint (\*(send|recv)types)", r"MPI_Datatype \1"),
    ("coll/nonblocking3.c", r"\bint (\*(send|recv)types)", r"MPI_Datatype \1"),
    ("datatype/pack_external.c", r"(switch \(|case )(dt\.mpi_type|MPI_)", r"\1(long) \2"),
    # It takes two kinds of null handle for equal.
    ("threads/pt2pt/mt_probe_impl.c", r"(\*message != )MPI_REQUEST_NULL", r"\1MPI_MESSAGE_NULL"),
    # It reads the MPI_ERROR fields, which a successful MPI_Waitall leaves alone.
    ("part/multipart.c", r"MPI_Status stats\[3\];", "MPI_Status stats[3] = {0};"),
    # It gathers `size` ints from each rank into room for one, and so overwrites the heap.
    ("ft/gather.c", r"malloc\(size \*", "malloc(size * size *"),
]


def suite_root() -> Path:
    """MPICH's `test/mpi`, with ROMIO's tests as its directory `romio`."""
    edition = zlib.crc32(repr(REPAIRS).encode())
    return cached_folder(CACHE / f"mpich-{VERSION}-{edition:08x}" / "source", unpack)


def unpack(root: Path) -> None:
    with scratch_folder() as folder:
        archive = download(folder)
        for part, target in (("test/mpi", root), ("src/mpi/romio/test", root / "romio")):
            member = f"mpich-{VERSION}/{part}"
            prepare(["tar", "xf", archive, member], cwd=folder)
            shutil.copytree(folder / member, target, dirs_exist_ok=True)
    repair(root)
    generate(root)


def download(folder: Path) -> Path:
    """Uses the machine's own mirror and a private apt state, so it needs no privileges."""
    query = ["--no-release-info", "--format", "$(REPO_URI)", f"Release: {RELEASE}"]
    mirrors = prepare(["apt-get", "indextargets", *query, "Component: main"]).split()
    if not mirrors:
        raise CommandFailed(f"MPICH's suite comes from Debian {RELEASE}, which apt does not list")
    (folder / "source.list").write_text(
        f"deb-src [signed-by={KEYRING}] {mirrors[0]} {RELEASE} main\n"
    )
    for partial in ("lists/partial", "cache/archives/partial", "parts"):
        (folder / partial).mkdir(parents=True)
    places = {
        "Etc::SourceList": "source.list",
        "Etc::SourceParts": "parts",
        "State::Lists": "lists",
        "Cache": "cache",
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{key}={folder / name}" for key, name in places.items())]
    prepare([*apt, "update"])
    prepare([*apt, "source", "--download-only", "mpich"], cwd=folder)
    return folder / f"mpich_{VERSION}.orig.tar.xz"


def repair(root: Path) -> None:
    for name, pattern, replacement in REPAIRS:
        text, count = re.subn(pattern, replacement, (root / name).read_text())
        if not count:
            raise CommandFailed(f"{name} has no {pattern} to repair")
        (root / name).write_text(text)


def generate(root: Path) -> None:
    definitions = dict.fromkeys(FEATURES.split(), "1") | VALUES
    header = "".join(f"#define {name} {value}\n" for name, value in definitions.items())
    for name in ("include/mpitestconf.h", "dtpools/dtpoolsconf.h"):
        (root / name).write_text(header)
    for template in [path for pattern in TEMPLATES for path in root.glob(pattern)]:
        text = re.sub(r"@(\w+)@", lambda name: TEMPLATE_VALUES[name[1]], template.read_text())
        template.with_suffix("").write_text(text)
    prepare(["bash", "maint/gentests_dtp.sh", f"--with-dtpools-datatypes={POOL_TYPES}"], cwd=root)
    derive_f90_templates(root)
    merge = ["perl", f"{root}/maint/testmerge", f"-defn={root}/maint/common.defn"]
    for language in ("f77", "f90", "f08"):
        prepare([*merge, "ioharness.defn", "ioharness.tlt"], cwd=root / language / "io")


def derive_f90_templates(root: Path) -> None:
    for name in ("ioharness.defn", "ioharness.tlt"):
        text = (root / "f77/io" / name).read_text()
        for pattern, replacement in F90_EDITS.items():
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        (root / "f90/io" / name).write_text(text)
