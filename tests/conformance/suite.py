"""MPICH's test suite: where it comes from, and what its lists ask for."""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
FORTRAN_FOLDERS = ["f77", "f90", "f08"]
FOLDERS = [
    *["attr", "coll", "comm", "datatype", "errhan", "group", "info", "init", "part", "pt2pt", "topo"],
    *["io", "rma", "spawn", "mpi_t", "errors", "threads", *FORTRAN_FOLDERS],
]
# What the suite's configure script would put in its lists. Any other @name@ becomes nothing.
LIST_WORDS = {
    "rmadir": "rma",
    "spawndir": "spawn",
    "iodir": "io",
    "partdir": "part",
    "f77dir": "f77",
    "f90dir": "f90",
    "ALLOCMEMF": "allocmemf 1",
    "ALLOCMEMFC": "allocmemf90 1",
}


@dataclass(frozen=True)
class Line:
    """One line of a test list."""

    program: str  # with its folder, such as coll/allred
    ranks: int
    arguments: tuple[str, ...]
    environment: tuple[str, ...]
    seconds: int
    gigabytes: float
    must_fail: bool

    @property
    def name(self) -> str:
        return " ".join([self.program, str(self.ranks), *self.arguments, *self.environment])

    @property
    def is_fortran(self) -> bool:
        return any(folder in FORTRAN_FOLDERS for folder in self.program.split("/"))


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """A folder that `fill` has filled, now or earlier. The Rust tests share this cache and its locks."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft-tests"
    cache.mkdir(parents=True, exist_ok=True)
    folder, complete = cache / name, cache / f"{name}.complete"
    with open(cache / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and folder.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder


def fetch() -> Path:
    """The suite's source, with the lists that it generates."""

    def download(folder: Path) -> None:
        subprocess.run([HERE.parent / "lab/debian-source", "mpich=4.0.2-3"], cwd=folder, check=True)

    def unpack(folder: Path) -> None:
        archive = cached("mpich-4.0.2-source", download) / "mpich_4.0.2.orig.tar.xz"
        commands: list[list[str]] = [
            ["tar", "xf", str(archive), "--strip-components=3", "--wildcards", "*/test/mpi"],
            ["maint/gentests_dtp.sh", "--with-dtpools-datatypes=MPI_INT,MPI_INT:4+MPI_DOUBLE:8"],
            [sys.executable, "maint/gen_coll_cvar.py"],
            # These keep handles in arrays of int, which are too narrow on the standard ABI.
            [
                "sed",
                "-Ei",
                r"s/int( \*(send|recv)types)/MPI_Datatype\1/",
                "coll/nonblocking2.c",
                "coll/nonblocking3.c",
            ],
            # The two null handles are equal only in the MPICH ABI.
            [
                "sed",
                "-i",
                "/message != /s/MPI_REQUEST_NULL/MPI_MESSAGE_NULL/",
                "threads/pt2pt/mt_probe_impl.c",
            ],
            # The suite's own build replaces this stale copy too.
            ["cp", "f90/io/c2f902cio.c", "f08/io"],
        ]
        for command in commands:
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        merge_io_templates(folder)

    return cached("mpich-4.0.2-suite-with-io", unpack)


def merge_io_templates(source: Path) -> None:
    """Most of Fortran's I/O tests are made from a template."""
    harness = ["ioharness.defn", "ioharness.tlt"]
    subprocess.run(["make", "-sf", "Makefile.ap", "srcdir=.", *harness], cwd=source / "f90/io", check=True)
    script = source / "maint/testmerge"
    script.write_text(script.with_suffix(".in").read_text().replace("@PERL@", "perl"))
    for language in FORTRAN_FOLDERS:
        merge = ["perl", str(script), f"-defn={source}/maint/common.defn", *harness]
        subprocess.run(merge, cwd=source / language / "io", check=True, stdout=subprocess.DEVNULL)


def lines(source: Path) -> list[Line]:
    """Every line of the folders under test. Lines that differ only in MPICH's own variables count once."""
    unique: dict[str, Line] = {}
    for folder in FOLDERS:
        for line in lines_in(source, folder):
            unique.setdefault(line.name, line)
    return list(unique.values())


def lines_in(source: Path, folder: str) -> Iterator[Line]:
    lists = [source / folder / f"testlist{ending}" for ending in ["", ".in", ".dtp", ".cvar"]]
    text = "\n".join(path.read_text() for path in lists if path.exists())
    for row in re.sub(r"@(\w+)@", lambda word: LIST_WORDS.get(word[1], ""), text).splitlines():
        words = row.partition("#")[0].split()
        if words and (source / folder / words[0]).is_dir():
            yield from lines_in(source, f"{folder}/{words[0]}")
        elif words:
            yield parse_line(folder, words)


def parse_line(folder: str, words: list[str]) -> Line:
    def values(key: str) -> list[str]:
        return [word.partition("=")[2] for word in words if word.startswith(f"{key}=")]

    settings = [it.replace("MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT", "WEFT_CONNECT_TIMEOUT") for it in values("env")]
    return Line(
        program=f"{folder}/{words[0]}",
        ranks=int(words[1]) if words[1:] and words[1].isdigit() else 2,
        arguments=tuple(values("arg")),
        environment=tuple(setting for setting in settings if not setting.startswith("MPIR_CVAR_")),
        seconds=int([*values("timeLimit"), "180"][0]),
        gigabytes=float([*values("mem"), "0"][0]),
        must_fail=bool(values("resultTest")),
    )


def exclusions() -> dict[str, str]:
    """The reason for each program that the exclusion lists name."""
    reasons: dict[str, str] = {}
    for path in sorted(HERE.glob("excluded-*.txt")):
        for number, row in enumerate(path.read_text().splitlines(), 1):
            if row.strip() and not row.startswith("#"):
                entry = re.fullmatch(r"(.+?) +\| +((?:internals|extension|standard|machine): .+)", row)
                if not entry:
                    sys.exit(f"{path}:{number}: write 'TEST | internals|extension|standard|machine: why'")
                reasons[entry[1]] = entry[2]
    return reasons
