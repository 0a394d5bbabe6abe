"""mpiexec refuses absurd input before anything starts, and fits itself to the system's limits."""

from collections.abc import Callable

import pytest

from harness.installed import Tutti

MIB = 1 << 20
FILES: dict[str, Callable[[], bytes]] = {
    "large": lambda: bytes(64 * MIB + 1),
    "one-line": lambda: b"a" * MIB,
    "many-hosts": lambda: "".join(f"n{n}\n" for n in range(65537)).encode(),
    "many-slots": lambda: b"a:4000000\nb:4000000\n",
    "many-programs": lambda: b"true\n" * 65537,
}


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        ("-n 8193", "8192 ranks"),
        ("-n 1000000", "8192 ranks"),
        ("-n 5000 true : -n 5000", "8192 ranks"),
        ("-hosts a,b:4000000", "8192 ranks"),
        ("-n 1 true : --host a -n 4194304", "8192 ranks"),
        ("-hosts a,b -ppn 4000000", "4194304 slots"),
        ("-hosts a:99999999999", "4194304"),
        *[
            (f"{flag}99999999999999999999", "4194304")
            for flag in ("-n ", "-ppn ", "-usize ", "--bind-to core:", "--map-by slot:PE=")
        ],
        ("--map-by ppr:5000000:node", "4194304"),
        ("--stdin 99999999999", "4194304"),
        ("--timeout 1e30", "4294967295 seconds"),
        ("-f /dev/zero", "64 MiB"),
        ("-f large", "64 MiB"),
        ("-f one-line", "4096 bytes"),
        ("-hosts " + "a" * 256, "255 bytes"),
        ("-f many-hosts", "65536 hosts"),
        ("-f many-slots", "4194304 slots"),
        ("-configfile /dev/zero", "16 MiB"),
        ("-configfile many-programs :", "65536 programs"),
        ("SLURM_JOB_NODELIST=n[1-999][1-999]", "65536 hosts"),
        ("SLURM_JOB_NODELIST=n[1-2] SLURM_TASKS_PER_NODE=4000000(x2)", "4194304 slots"),
        ("PBS_NODEFILE=/dev/zero", "64 MiB"),
        ("MPIEXEC_UNIVERSE_SIZE=99999999999", "4194304"),
    ],
    ids=lambda text: text[:40],
)
def test_absurd_input_is_refused(tutti: Tutti, arguments: str, limit: str) -> None:
    words = arguments.split()
    for name in FILES.keys() & set(words):
        (tutti.folder / name).write_bytes(FILES[name]())
    variables, flags = ([], words) if words[0].startswith("-") else (words, [])
    # Should a refusal fail, the job runs out of these before the machine does.
    caps = ["prlimit", f"--as={1024 * MIB}", "--nofile=256"]
    launcher = [f"{tutti.prefix}/bin/mpiexec", "-launcher", "fork"]
    outcome = tutti.run(*caps, "env", *variables, *launcher, *flags, "touch", "started")
    assert (outcome.status, outcome.stderr.count("\n")) == (2, 1), outcome.tail()
    assert limit in outcome.stderr and len(outcome.stderr) < 400
    assert not (tutti.folder / "started").exists()


@pytest.mark.parametrize(("soft", "ranks"), [(8, 1), (20, 4), (64, 16), (64, 40)])
@pytest.mark.parametrize("hosts", [[], ["-launcher", "fork", "-hosts", "a"]], ids=["here", "far"])
def test_a_low_soft_limit_on_files_is_raised_for_the_launcher_alone(
    tutti: Tutti, soft: int, ranks: int, hosts: list[str]
) -> None:
    launcher = ["prlimit", f"--nofile={soft}:", f"{tutti.prefix}/bin/mpiexec", *hosts]
    shown = tutti.run(*launcher, "-n", ranks, "sh", "-c", "ulimit -Sn").check().stdout
    assert shown == f"{soft}\n" * ranks


def test_a_low_hard_limit_on_files_is_named_before_a_rank_starts(tutti: Tutti) -> None:
    launcher = ["prlimit", "--nofile=66", f"{tutti.prefix}/bin/mpiexec"]
    assert tutti.run(*launcher, "-n", 10, "echo").check().stdout == "\n" * 10
    refused = tutti.run(*launcher, "-n", 11, "echo")
    assert (refused.status, refused.stdout) == (2, "")
    assert "hard limit of 66" in refused.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
def test_files_are_read_however_they_were_saved(tutti: Tutti, encoding: str, end: str) -> None:
    texts = {"hosts": "# für\nlocalhost:2 \n\nlocalhost", "apps": "# für\n\n-f hosts echo café\n"}
    for name, text in texts.items():
        (tutti.folder / name).write_text(text, encoding, newline=end)
    assert tutti.mpiexec("-configfile", "apps").check().stdout == "café\n" * 3


def test_arguments_in_an_unknown_encoding_are_refused(tutti: Tutti) -> None:
    (tutti.folder / "apps").write_text("# für\necho café\n", "latin-1")
    outcome = tutti.mpiexec("-configfile", "apps")
    assert outcome.status == 2 and "apps: line 2 is not UTF-8" in outcome.stderr
