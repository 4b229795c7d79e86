"""What the benchmarks share: running a command on one MPI, interleaved rounds, and tables of the best figures."""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LAB = HERE.parent / "tests/lab"
WEFT = "weft"
# The column of floor.c, which has only some cases.
FLOOR = "no MPI"
PEERS = ["openmpi", "impi", "mpich", "mvapich"]
# Open MPI's two paths for GPU buffers compete separately.
GPU_PEERS = {
    "openmpi-smcuda": ["OMPI_MCA_opal_cuda_support=true", "OMPI_MCA_btl=self,smcuda"],
    "openmpi-ucx": [
        "OMPI_MCA_opal_cuda_support=true",
        "OMPI_MCA_pml=ucx",
        "OMPI_MCA_pml_ucx_tls=any",
        "OMPI_MCA_pml_ucx_devices=any",
        "UCX_TLS=self,sm,cuda_copy,cuda_ipc",
    ],
}
BINDING = {"openmpi": ["--bind-to", "core"], "mpich": ["-bind-to", "core"], "mvapich": ["-bind-to", "core"]}
# Those of tests/lab/with-hosts.
HOSTS = ["node1", "node2", "node3", "node4"]
# The exit status of timeout(1).
TIMED_OUT = 124

# By case. Lower is better.
Figures = dict[str, float]


class Failed(SystemExit):
    """Unless it is caught, this ends the benchmark with its message."""

    def __init__(self, message: str) -> None:
        super().__init__(f"{Path(sys.argv[0]).name}: {message}")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def even(text: str) -> int:
    if positive(text) % 2:
        raise ValueError(text)
    return int(text)


def cores() -> int:
    """How many cores this process may use. A core's hardware threads count once."""
    cpus = Path("/sys/devices/system/cpu")
    return len({(cpus / f"cpu{it}/topology/thread_siblings_list").read_text() for it in os.sched_getaffinity(0)})


def absolute(text: str) -> Path:
    return Path(text).resolve()


def add_options(parser: argparse.ArgumentParser, rounds: int) -> None:
    parser.add_argument("--prefix", type=absolute, help="a Weft variant's prefix; without it, peers only")
    parser.add_argument("--peers", help="comma-separated; by default all that can take part")
    parser.add_argument("--rounds", type=positive, default=rounds)
    parser.add_argument("--save", type=absolute, metavar="FILE", help="also write the figures as JSON, for bench/plot")


@dataclass
class Mpi:
    name: str
    weft_prefix: Path | None = None
    # How long one command may take before it counts as hung. 0 is no limit.
    seconds: int = 0
    # Whether commands run on the first host of a cluster made of namespaces.
    has_hosts: bool = False

    def run(self, *command: str | Path) -> str:
        """The output of a command that finds this MPI first on its PATH, and has no network but its own."""
        enter: list[str | Path]
        if self.weft_prefix:
            path = f"PATH={self.weft_prefix / 'bin'}:{os.environ['PATH']}"
            enter = ["env", path] if self.has_hosts else [LAB / "loopback-only", "env", path, "WEFT_TCP_INTERFACES=lo"]
        else:
            enter = [LAB / "peer", self.name.split("-")[0], "env", *GPU_PEERS.get(self.name, [])]
        if self.has_hosts:
            enter = [LAB / "with-hosts", LAB / "on-host", HOSTS[0], "env", "PEER_NET=hosts", *enter]
        limit = ["timeout", "--foreground", "--kill-after=5", str(self.seconds)] * bool(self.seconds)
        done = subprocess.run([*enter, *limit, *command], stdout=subprocess.PIPE, text=True, check=False)
        if limit and done.returncode == TIMED_OUT:
            raise Failed(f"{self.name}: {command[0]} did not end within {self.seconds} s")
        if done.returncode:
            raise Failed(f"{self.name}: {command[0]} ended with status {done.returncode}")
        return done.stdout

    def figures(self, *command: str | Path) -> Figures:
        """Runs a command that prints a case and its figure on each line."""
        figures = {}
        for line in self.run(*command).splitlines():
            if figure := re.fullmatch(r"(\S+) ([\d.]+)", line):
                figures[figure[1]] = float(figure[2])
            else:
                # UCX prints its warnings among the program's output.
                print(f"{self.name}: {line}", file=sys.stderr)
        return figures

    def home(self) -> Path:
        return self.weft_prefix or Path(self.run("printenv", "MPI_HOME").strip())

    def compile(self, source: str, folder: str) -> str:
        program = f"{folder}/{self.name}"
        wrapper, compiler, flags = ("mpiacc", "nvcc", ["-arch=native"]) if source.endswith(".cu") else ("mpicc", "gcc", [])
        words: list[str | Path] = ["-O2", "-w", *flags, HERE / source, "-o", program, "-lpthread"]
        if self.weft_prefix:
            self.run(wrapper, *words)
        else:
            # A peer's wrapper names the folder that it was installed in, which a kit has left.
            home = self.home()
            self.run(compiler, *words, f"-I{home}/include", f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lmpi")
        return program

    def launch(self, ranks: int) -> list[str]:
        """Each rank is bound to a core, if there are enough. Weft and Intel MPI do that unasked."""
        binding = BINDING.get(self.name.split("-")[0], []) if ranks <= cores() else []
        return ["mpiexec", *binding, "-n", str(ranks)]

    def launch_on_hosts(self, ranks_each: int) -> list[str]:
        """No rank is bound, since the hosts have the same cores."""
        hosts = ",".join(f"{host}:{ranks_each}" for host in HOSTS)
        return ["mpiexec", "--bind-to", "none", "-host", hosts, "-n", str(ranks_each * len(HOSTS))]

    def footprint(self, ranks: int, program: str) -> Figures:
        """Of the program that `compile` makes from footprint.c."""
        return self.figures(sys.executable, HERE / "footprint.py", str(ranks), program)


def contestants(args: argparse.Namespace, default_peers: Iterable[str], seconds: int = 0) -> list[Mpi]:
    peers = [Mpi(name, None, seconds) for name in (args.peers.split(",") if args.peers else default_peers)]
    return peers + [Mpi(WEFT, args.prefix, seconds)] * bool(args.prefix)


def best_of_rounds(
    rounds: int, one_round: Callable[[], Iterable[tuple[str, Figures]]]
) -> dict[str, dict[str, float]]:
    """The lowest figure, by case and then by contestant. A round yields each contestant's name and figures."""
    best: dict[str, dict[str, float]] = {}
    for _ in range(rounds):
        for name, figures in one_round():
            for case, value in figures.items():
                row = best.setdefault(case, {})
                row[name] = min(value, row.get(name, value))
    return best


def best_peer(row: dict[str, float]) -> float:
    return min(value for name, value in row.items() if name not in (WEFT, FLOOR))


@dataclass
class Table:
    title: str
    unit: str
    rows: dict[str, dict[str, float]]

    def ratios(self) -> Figures:
        contested = {case: row for case, row in self.rows.items() if WEFT in row and row.keys() - {WEFT, FLOOR}}
        return {case: row[WEFT] / best_peer(row) for case, row in contested.items()}

    def print(self) -> None:
        if not self.rows:
            raise Failed(f"{self.title}: nothing was measured; check the cases or sizes")
        names, ratios = list(dict.fromkeys(name for row in self.rows.values() for name in row)), self.ratios()
        print(f"{'case':20}" + "".join(f"{name:>15}" for name in names) + f"{'ratio':>8}" * bool(ratios))
        for case, row in self.rows.items():
            ratio = f"{ratios[case]:8.2f}" if case in ratios else ""
            print(f"{case:20}" + "".join(f"{row[name]:15.3f}" if name in row else " " * 15 for name in names) + ratio)
        if ratios:
            print(f"geometric-mean {statistics.geometric_mean(ratios.values()):.2f} worst {max(ratios.values()):.2f}")
        sys.stdout.flush()


def save(tables: list[Table], file: Path | None) -> None:
    if file:
        file.write_text(json.dumps([asdict(table) for table in tables], indent=1) + "\n")


def load(file: Path) -> list[Table]:
    return [Table(**table) for table in json.loads(file.read_text())]
