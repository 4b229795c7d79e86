"""Compiles the suite's programs, as its Makefile.am files describe them, without its configure script."""

import hashlib
import re
import shutil
import subprocess
from pathlib import Path

from suite import FORTRAN_FOLDERS, HERE

SUPPORT = ["util/mtest.c", "util/mtest_common.c", "util/dtypes.c"]
# What some programs need, by a part of their names. attrlangf08 calls a C routine of its own with two types.
GFORTRAN_FLAGS = {"allocmem": "-fcray-pointer", "attrlangf08": "-fallow-argument-mismatch"}
FORTRAN_SUPPORT = {"f77": "util/mtest_f77.f", "f90": "util/mtest_f90.f90", "f08": "util/mtest_f08.f90"}


class CannotBuild(Exception):
    """Holds the compiler's output."""


class Builder:
    """The programs for one wrapper: an ABI's name for C on that ABI, or `fortran`."""

    def __init__(self, source: Path, prefix: Path, work: Path, kind: str) -> None:
        self.source = source
        self.folder = work / kind
        self.cc = [str(prefix / "bin" / ("mpicc_abi" if kind == "standard" else "mpicc"))]
        if kind == "open-mpi":
            # Open MPI's own header and library, so that the programs are what its users have.
            prefix = Path(self.run([str(HERE.parent / "lab/peer"), "openmpi", "printenv", "MPI_HOME"], work).strip())
            self.cc = ["cc", f"-I{prefix}/include", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0", "-Wl,--no-as-needed"]
            self.cc += [f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib", "-lmpi"]
        self.fc = str(prefix / "bin/mpifort")
        includes = [self.folder / "include", source / "include", source / "dtpools/include"]
        self.cflags = ["-O0", "-w", "-pipe", "-pthread", "-DHAVE_MPI_WIN_CREATE"]
        self.cflags += [f"-I{folder}" for folder in includes]

        # Programs find a rebuilt library by themselves, so only what they were compiled from matters.
        headers = {"mpich": "mpi.h", "standard": "mpi_abi/mpi.h", "open-mpi": "mpi.h", "fortran": "*.*"}[kind]
        inputs = [*sorted(HERE.glob("*.h")), *sorted((prefix / "include").glob(headers))]
        stamp = self.folder / hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
        if not stamp.exists():
            shutil.rmtree(self.folder, ignore_errors=True)
            self.make_support()
            stamp.touch()

    def make_support(self) -> None:
        include = self.folder / "include"
        include.mkdir(parents=True)
        for name in ["mpitestconf.h", "../dtpoolsconf.h"]:
            shutil.copy(HERE / "mpitestconf.h", include / name)
        for template in self.source.glob("f77/*/*.h.in"):
            (include / template.stem).write_text(re.sub(r"@\w+@", "integer*8", template.read_text()))
        sources = [*(self.source / name for name in SUPPORT), *self.source.glob("dtpools/src/*.c")]
        # Generating and checking data is where the tests of random datatypes spend their time.
        checker = self.source / "dtpools/src/dtpools_init_verify.c"
        self.run([*self.cc, *self.cflags, "-O3", f"-include{HERE}/known_sizes.h", "-c", str(checker)], self.folder)
        self.run([*self.cc, *self.cflags, "-O1", "-c", *(str(it) for it in sources if it != checker)], self.folder)
        self.run(["ar", "rc", "support.a", *(f"{path.stem}.o" for path in sources)], self.folder)
        self.run([*self.cc, *self.cflags, "-c", str(self.source / "util/mtest_single.c")], self.folder)
        threads = ["-DMTEST_USE_THREAD", str(self.source / "util/mtest_thread.c")]
        self.run([*self.cc, *self.cflags, "-c", *threads], self.folder)
        if self.folder.name == "fortran":
            self.run(
                [self.fc, "-w", "-c", *(str(self.source / name) for name in FORTRAN_SUPPORT.values())],
                self.folder,
            )

    def build(self, program: str) -> Path:
        """The program's file, in a folder of its own for the files that it writes."""
        home = self.folder / program
        built = home / home.name
        if built.exists():
            return built
        home.mkdir(parents=True, exist_ok=True)
        folders = program.split("/")[:-1]
        language = next((folder for folder in folders if folder in FORTRAN_FOLDERS), None)
        sources, flags = self.recipe(program, {None: "c", "f77": "f"}.get(language, "f90"))
        is_threaded = folders[0] == "threads"
        # The threads' tests of huge messages spend their time in their own loops.
        flags += [*self.cflags, *(["-DMTEST_USE_THREAD", "-O2"] if is_threaded else [])]
        support = [
            str(self.folder / name)
            for name in ["mtest_thread.o" if is_threaded else "mtest_single.o", "support.a"]
        ]
        c = [str(path) for path in sources if path.suffix == ".c"]
        fortran = [str(path) for path in sources if path.suffix != ".c"]
        if language and fortran:
            if c:
                # Some name their header as ../../include/mpitestconf.h.
                self.run([*self.cc, *flags, f"-I{home.parent}", "-c", *c], home)
            objects = [*(f"{Path(path).stem}.o" for path in c), str(self.folder / f"mtest_{language}.o")]
            command = [self.fc, "-w", f"-I{self.folder}/include", f"-I{self.folder}", *fortran, *objects]
            own = [flag for part, flag in GFORTRAN_FLAGS.items() if part in program]
            is_gfortran = bool(own) and "GNU" in self.run([self.fc, "--version"], home)
            self.run([*command, *(own if is_gfortran else []), "-o", "new"], home)
        else:
            self.run([*self.cc, *flags, *c, *support, "-lm", "-o", "new"], home)
        return (home / "new").rename(built)

    def recipe(self, program: str, extension: str) -> tuple[list[Path], list[str]]:
        """A program's sources and macros."""
        folder, name = (self.source / program).parent, Path(program).name
        makefile = (folder / "Makefile.am").read_text().replace("\\\n", " ")

        def words(variable: str) -> list[str]:
            return " ".join(
                re.findall(rf"^(?:nodist_)?{variable}\s*\+?=(.*)", makefile, re.MULTILINE)
            ).split()

        def find(file: str) -> Path:
            # A few Fortran folders borrow a file from an older sibling.
            places = [folder, *(self.source / older / folder.name for older in FORTRAN_FOLDERS)]
            return next((place / file for place in places if (place / file).exists()), folder / file)

        sources = [find(file) for file in words(f"{name}_SOURCES") or [f"{name}.{extension}"]]
        macros = [word for word in words(f"{name}_CPPFLAGS") + words("AM_CPPFLAGS") if word.startswith("-D")]
        return [path for path in sources if path.suffix != ".h"], macros

    @staticmethod
    def run(command: list[str], folder: Path) -> str:
        done = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode:
            raise CannotBuild(done.stderr)
        return done.stdout
