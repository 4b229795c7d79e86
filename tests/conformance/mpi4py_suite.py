#!/usr/bin/env python3
"""Runs mpi4py's own tests on one of Weft's variants, and compares them with a peer's. See docs/conformance.md."""

import argparse
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from suite import HERE, cached

MPI4PY = "mpi4py==4.1.2"
SECONDS = 1500
LAB = HERE.parent / "lab"
# mpi4py's own banner names only the libraries that it knows.
NAME_LIBRARY = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.Get_library_version())"
# For each ABI: mpi4py's name for it, the peer that sets the mark, and how that names itself.
ABIS = {
    "mpich": ("mpich", "mpich", "MPICH 5.0.2"),
    "standard": ("mpich", "mpich", "MPICH 5.0.2"),
    "open-mpi": ("openmpi", "openmpi", "Open MPI 5.0.11"),
}
HEADING = re.compile(r"^\w+ \((\S+)\)", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    """Of all ranks together."""

    ran: int
    failed: set[str]
    skipped: set[str]


def pip(folder: Path, *arguments: str | Path, **environment: str) -> None:
    command = [folder / "bin/pip", "--quiet", *arguments]
    subprocess.run(command, env=os.environ | environment, check=True)


def install_wheel(folder: Path) -> None:
    """With the tests, which only the source has."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip(folder, "install", "--only-binary=:all:", MPI4PY, "numpy==2.*")
    pip(folder, "download", "--no-deps", "--no-binary=mpi4py", "--dest", folder, MPI4PY)
    archive = next(folder.glob("mpi4py-*.tar.gz"))
    subprocess.run(["tar", "xf", archive, "-C", folder, "--strip-components=1", "--wildcards", "*/test"], check=True)


def install_mpich(folder: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip(folder, "install", "--no-deps", "mpich==5.0.2")


def build_on_standard_abi(home: Path, prefix: Path, folder: Path) -> None:
    settings = {"MPICC": str(prefix / "bin/mpicc_abi"), "MPI4PY_BUILD_MPIABI": "1", "CFLAGS": "-O0 -g0"}
    archive = next(home.glob("mpi4py-*.tar.gz"))
    pip(home, "install", "--no-deps", "--no-cache-dir", "--target", folder, archive, WEFT_RPATH="none", **settings)


def under(prefix: Path) -> list[str | Path]:
    """The start of a command that runs with this MPI."""
    paths = [f"PATH={prefix}/bin:{os.environ['PATH']}", f"LD_LIBRARY_PATH={prefix}/lib"]
    return [LAB / "loopback-only", "env", *paths]


def run(home: Path, build: Path | None, mpi: list[str | Path], abi: str, ranks: int, logs: Path) -> None:
    """Leaves each rank's output in `logs`."""
    environment = os.environ | {
        "MPI4PY_MPIABI": abi,
        "PYTHONPATH": str(build or ""),
        "OPENBLAS_NUM_THREADS": "1",
        "HYDRA_IFACE": "lo",
        # Otherwise MPICH's ranks crawl where they outnumber the processors.
        "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
    }
    script = 'exec >"${PMI_RANK:-$PMIX_RANK}.log" 2>&1; "$0" -c "$2" && exec "$0" "$1" --verbose'
    command: list[str | Path] = [*mpi, "timeout", str(SECONDS), "mpiexec"]
    command += ["-n", str(ranks), "sh", "-c", script, home / "bin/python", home / "test/main.py", NAME_LIBRARY]
    subprocess.run(command, cwd=logs, env=environment, stdin=subprocess.DEVNULL, check=False)


def read(logs: Path, ranks: int, library: str) -> Outcome:
    ran, failed, skipped = [], set(), set()
    for path in (logs / f"{rank}.log" for rank in range(ranks)):
        text = path.read_text(errors="replace")
        total = re.search(r"^Ran (\d+) tests", text, re.MULTILINE)
        if not total or library not in text:
            sys.exit(f"The tests did not run to their end on {library}; see {path}")
        ran.append(int(total[1]))
        failed |= set(re.findall(r"^(?:ERROR|FAIL): \w+ \((\S+)\)", text, re.MULTILINE))
        pieces = HEADING.split(text)
        skipped |= {name for name, rest in zip(pieces[1::2], pieces[2::2]) if "... skipped " in rest}
    return Outcome(min(ran), failed, skipped)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prefix", type=Path, required=True, help="the variant's folder, which has bin/mpicc")
    parser.add_argument("--work", type=Path, default=HERE.parents[1] / "target/mpi4py")
    parser.add_argument("--abi", choices=list(ABIS), action="append")
    parser.add_argument("--ranks", type=int, action="append")
    options = parser.parse_args()
    prefix = options.prefix.resolve()
    home, mpich = cached("mpi4py-4.1.2", install_wheel), cached("mpich-5.0.2", install_mpich)

    is_good = True
    for abi in options.abi or ABIS:
        name_in_mpi4py, peer, peers_name = ABIS[abi]
        # Open MPI reaches the processes that it spawns only over TCP.
        reference = under(mpich) if peer == "mpich" else ["env", "PEER_NET=tcp", LAB / "peer", peer]
        build = None
        if abi == "standard":
            build = cached("mpi4py-4.1.2-standard", partial(build_on_standard_abi, home, prefix))
        for ranks in options.ranks or [1, 2, 3]:
            baseline = cached(f"mpi4py-4.1.2-on-{peer}-{ranks}", partial(run, home, None, reference, name_in_mpi4py, ranks))
            theirs = read(baseline, ranks, peers_name)
            logs = options.work.resolve() / f"{abi}-{ranks}"
            logs.mkdir(parents=True, exist_ok=True)
            run(home, build, under(prefix), name_in_mpi4py, ranks, logs)
            ours = read(logs, ranks, "Weft")
            for name, it in [("Weft", ours), (peers_name, theirs)]:
                print(f"{abi} ABI, {ranks} ranks, {name}: {it.ran} ran, {len(it.failed)} failed, {len(it.skipped)} skipped")
            only_ours = [("FAILED", ours.failed - theirs.failed), ("skipped", ours.skipped - theirs.skipped)]
            for word, names in only_ours:
                print("".join(f"    {word} only on Weft: {name}\n" for name in sorted(names)), end="", flush=True)
            is_good &= ours.ran >= theirs.ran and ours.failed <= theirs.failed
            is_good &= len(ours.skipped) <= len(theirs.skipped)
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
