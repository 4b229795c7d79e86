"""What the benchmarks share: running a command on one MPI, interleaved rounds, and tables of the best figures."""

import argparse
import json
import os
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
BINDING = {"openmpi": ["--bind-to", "core"], "mpich": ["-bind-to", "core"], "mvapich": ["-bind-to", "core"]}

# By case. Lower is better.
Figures = dict[str, float]


def absolute(text: str) -> Path:
    return Path(text).resolve()


def add_options(parser: argparse.ArgumentParser, rounds: int) -> None:
    parser.add_argument("--prefix", type=absolute, help="a Weft variant's prefix; without it, peers only")
    parser.add_argument("--peers", help="comma-separated; by default all that can take part")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--save", type=absolute, metavar="FILE", help="also write the figures as JSON, for bench/plot")


@dataclass
class Mpi:
    name: str
    weft_prefix: Path | None = None

    def run(self, *command: str | Path) -> str:
        """The output of a command that finds this MPI first on its PATH, and has no network but loopback."""
        env = dict(os.environ)
        if self.weft_prefix:
            env["PATH"] = f"{self.weft_prefix / 'bin'}:{env['PATH']}"
        enter = [str(LAB / "loopback-only")] if self.weft_prefix else [str(LAB / "peer"), self.name]
        done = subprocess.run([*enter, *command], env=env, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode:
            sys.exit(f"{Path(sys.argv[0]).name}: {self.name}: {command[0]} ended with status {done.returncode}")
        return done.stdout

    def figures(self, *command: str | Path) -> Figures:
        """Runs a command that prints a case and its figure on each line."""
        return {case: float(value) for case, value in map(str.split, self.run(*command).splitlines())}

    def home(self) -> Path:
        return self.weft_prefix or Path(self.run("printenv", "MPI_HOME").strip())

    def compile(self, source: str, folder: str) -> str:
        program = f"{folder}/{self.name}"
        self.run("mpicc", "-O2", "-w", HERE / source, "-o", program)
        return program

    def launch_pair(self) -> list[str]:
        return ["mpiexec", *BINDING.get(self.name, []), "-n", "2"]

    def footprint(self, ranks: int, program: str) -> Figures:
        """Of the program that `compile` makes from footprint.c."""
        return self.figures(sys.executable, HERE / "footprint.py", str(ranks), program)


def contestants(args: argparse.Namespace, default_peers: str) -> list[Mpi]:
    peers = [Mpi(name) for name in (args.peers or default_peers).split(",")]
    return peers + [Mpi(WEFT, args.prefix)] * bool(args.prefix)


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
        return {case: row[WEFT] / best_peer(row) for case, row in self.rows.items() if WEFT in row}

    def print(self) -> None:
        if not self.rows:
            sys.exit(f"{Path(sys.argv[0]).name}: {self.title}: nothing was measured; check the cases or sizes")
        names, ratios = list(dict.fromkeys(name for row in self.rows.values() for name in row)), self.ratios()
        print(f"{'case':14}" + "".join(f"{name:>13}" for name in names) + f"{'ratio':>8}" * bool(ratios))
        for case, row in self.rows.items():
            ratio = f"{ratios[case]:8.2f}" if ratios else ""
            print(f"{case:14}" + "".join(f"{row[name]:13.3f}" if name in row else " " * 13 for name in names) + ratio)
        if ratios:
            print(f"geometric-mean {statistics.geometric_mean(ratios.values()):.2f} worst {max(ratios.values()):.2f}")
        sys.stdout.flush()


def save(tables: list[Table], file: Path | None) -> None:
    if file:
        file.write_text(json.dumps([asdict(table) for table in tables], indent=1) + "\n")


def load(file: Path) -> list[Table]:
    return [Table(**table) for table in json.loads(file.read_text())]
