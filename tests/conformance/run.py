#!/usr/bin/env python3
"""Runs MPICH 4.0.2's test suite on one of Weft's variants. See docs/conformance.md."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import suite
from programs import Builder, CannotBuild

ABIS = ["mpich", "standard", "open-mpi"]
OUTCOMES = ["passed", "failed", "skipped"]
NOT_RUN = "not run"
TCP_FOLDERS = ["coll", "pt2pt"]
TRANSPORTS = ["shm", "tcp", "verbs", "ofi", "hosts"]
# With "hosts", ranks go round these uneven played hosts, so that collectives work host by host.
PLAYED_HOSTS = ["-launcher", "fork", "-hosts", "a:2,b:2,c:3"]
# Between them, these use each kind of window, of epoch and of operation.
ONE_SIDED_SAMPLE = {
    f"rma/{name}"
    for names in [
        "putfidx accfence2 transpose1 transpose3 transpose7 test1_dt test2 test4 mixedsync pscw_ordering",
        "lockopts lockcontention fetchandadd at_complete rmazero put_bottom get_struct acc_loc acc_pairtype",
        "strided_putget_indexed strided_getacc_indexed get_accumulate_long_derived fetch_and_op_long",
        "fetch_and_op_double compare_and_swap flush reqops rget_unlock win_flavors win_dynamic_acc aint",
        "linked_list_fop win_shared_create_no_allocshm",
    ]
    for name in names.split()
}
# What a test may print besides its verdict.
HARMLESS = re.compile(r"\s*(Test Passed|FORTRAN STOP)?\s*")
SUCCESS = re.compile(r"\s*No [Ee]rrors\s*")


@dataclass(frozen=True)
class Case:
    line: suite.Line
    kind: str  # an ABI's name, or "fortran"
    transport: str

    @property
    def name(self) -> str:
        return f"{self.line.name} [{self.kind}, {self.transport}]"


class Record:
    """The latest outcome of each case, kept in a file as it arrives."""

    def __init__(self, path: Path) -> None:
        self.path = path
        rows = map(json.loads, path.read_text().splitlines()) if path.exists() else []
        self.outcomes: dict[str, str] = {row["case"]: row["outcome"] for row in rows}

    def outcome(self, case: Case) -> str:
        return self.outcomes.get(case.name, NOT_RUN)

    def add(self, case: Case, outcome: str, detail: str = "", seconds: float = 0) -> None:
        self.outcomes[case.name] = outcome
        row = {"case": case.name, "outcome": outcome, "detail": detail, "seconds": round(seconds, 2)}
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tests", nargs="*", help="folders, programs or patterns, such as coll, errors/comm or 'pt2pt/b*'")
    add("--prefix", type=Path, required=True, help="the variant's folder, which has bin/mpicc")
    add("--work", type=Path, default=suite.HERE.parents[1] / "target/conformance/work")
    add("--language", choices=["c", "fortran"])
    add("--abi", choices=ABIS)
    add("--transport", choices=TRANSPORTS)
    add("--sample", action="store_true", help="only the one-sided tests that every network must pass")
    add("--resume", action="store_true", help="run only what has no recorded outcome")
    add("--failed", action="store_true", help="run only what failed last time")
    add("--stop-after", type=float, default=float("inf"), metavar="SECONDS", help="then start no more tests")
    add("--time-limit", type=int, metavar="SECONDS", help="for each test, if less than the suite allows")
    add("--memory", type=float, default=available_gigabytes(), metavar="GB", help="skip tests that need more")
    add("--jobs", type=int, default=1, help="tests to run at once")
    return parser.parse_args()


def available_gigabytes() -> float:
    return int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) / 2**20


def is_for_tcp(line: suite.Line) -> bool:
    return line.program.split("/")[0] in TCP_FOLDERS or line.program in ONE_SIDED_SAMPLE


def choose(lines: list[suite.Line], options: argparse.Namespace) -> list[Case]:
    def is_named(line: suite.Line) -> bool:
        patterns = [name.rstrip("/") + ending for name in options.tests for ending in [" *", "/*"]]
        return not patterns or any(fnmatchcase(f"{line.name} ", pattern) for pattern in patterns)

    return [
        Case(line, "fortran" if line.is_fortran else abi, transport)
        for transport in ([options.transport] if options.transport else ["shm", "tcp"])
        for abi in ABIS
        for line in filter(is_named, lines)
        if options.abi in (None, abi) and (line.program in ONE_SIDED_SAMPLE or not options.sample)
        if options.language in (None, "fortran" if line.is_fortran else "c")
        if abi == "mpich" or not line.is_fortran
        # Naming a transport runs any folder over it.
        if transport == "shm" or options.transport or (is_for_tcp(line) and abi != "open-mpi")
    ]


def execute(case: Case, program: Path, options: argparse.Namespace) -> tuple[str, str]:
    line = case.line
    limit = min(line.seconds, options.time_limit or line.seconds)
    environment = dict(os.environ, WEFT_TRANSPORTS=case.transport, MPIEXEC_TIMEOUT=str(limit))
    if case.transport == "hosts":
        # A played host cannot see that it shares its cores, so its ranks would spin.
        environment.update(WEFT_TRANSPORTS="shm,tcp", WEFT_TCP_INTERFACES="lo", WEFT_SPIN_MICROSECONDS="0")
    environment.update(setting.partition("=")[::2] for setting in line.environment)
    # Without room in the universe, the tests of spawning pass without spawning.
    sizes = ["-n", str(line.ranks), *(["-usize", "64"] if "spawn" in line.program.split("/") else [])]
    hosts = PLAYED_HOSTS if case.transport == "hosts" else []
    command = [options.prefix / "bin/mpiexec", *hosts, *sizes, program, *line.arguments]
    began = time.monotonic()
    done = subprocess.run(
        ["timeout", "--kill-after=5", str(limit + 20), *command],
        cwd=program.parent,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    rows = [row for row in done.stdout.splitlines() if not HARMLESS.fullmatch(row)]
    if line.must_fail:
        # A hang is not the failure that was asked for, except in the test of mpiexec's time limit.
        is_prompt = time.monotonic() - began < limit + (10 if line.program == "init/timeout" else 0)
        passed = done.returncode != 0 and is_prompt
    else:
        passed = done.returncode == 0 and bool(rows) and all(map(SUCCESS.fullmatch, rows))
    return ("passed", "") if passed else ("failed", f"exit status {done.returncode}\n{done.stdout[:8000]}")


def summarise(cases: list[Case], record: Record) -> bool:
    """Prints the counts, and says whether everything that was asked for is in order."""
    groups: dict[tuple[str, str, str], Counter[str]] = {}
    for case in cases:
        group = groups.setdefault((case.transport, case.kind, case.line.program.split("/")[0]), Counter())
        group[record.outcome(case)] += 1

    def counted(counts: Counter[str]) -> str:
        return ", ".join(
            f"{counts[name]} {name}" for name in [*OUTCOMES, NOT_RUN] if counts[name] or name in OUTCOMES
        )

    for (transport, kind, folder), counts in groups.items():
        print(f"{folder:9} {kind:9} {transport:4} {counted(counts)}")
    total = sum(groups.values(), Counter[str]())
    print(counted(total))
    return not (total["failed"] or total[NOT_RUN])


def main() -> int:
    options = parse_arguments()
    options.prefix, work = options.prefix.resolve(), options.work.resolve()
    deadline = time.monotonic() + options.stop_after
    source = suite.fetch()
    lines, excluded = suite.lines(source), suite.exclusions()
    if unknown := {name.partition(" [")[0] for name in excluded} - {line.program for line in lines}:
        sys.exit(f"The exclusion lists name tests that the suite lacks: {', '.join(sorted(unknown))}")
    cases = choose(lines, options)
    if not cases:
        sys.exit(f"No test matches. The folders are {', '.join(suite.FOLDERS)}.")

    work.mkdir(parents=True, exist_ok=True)
    record = Record(work / "results.jsonl")
    wanted = [outcome for outcome, flag in [(NOT_RUN, options.resume), ("failed", options.failed)] if flag]
    due = [case for case in cases if not wanted or record.outcome(case) in wanted]
    if not wanted:
        for case in due:
            record.add(case, NOT_RUN)
    builders = {kind: Builder(source, options.prefix, work, kind) for kind in {case.kind for case in due}}

    def reason_to_skip(case: Case) -> str | None:
        line = case.line
        if line.gigabytes > options.memory:
            return f"machine: needs {line.gigabytes} GB of memory"
        return excluded.get(line.program) or excluded.get(f"{line.program} [{case.kind}]")

    def build(kind: str, program: str) -> Path | CannotBuild | None:
        try:
            return builders[kind].build(program) if time.monotonic() < deadline else None
        except CannotBuild as error:
            return error

    def judge(case: Case) -> None:
        began = time.monotonic()
        program = built.get((case.kind, case.line.program))
        if reason := reason_to_skip(case):
            outcome, detail = "skipped", reason
        elif isinstance(program, CannotBuild) and case.kind == "open-mpi":
            # Nothing of Weft's took part in that build.
            outcome, detail = "skipped", f"Open MPI cannot build it: {program}"
        elif isinstance(program, CannotBuild):
            outcome, detail = "failed", str(program)
        elif program and began < deadline:
            outcome, detail = execute(case, program, options)
        else:
            return
        record.add(case, outcome, detail, time.monotonic() - began)
        if outcome == "failed":
            print("\n    ".join([f"FAILED {case.name}", *detail.splitlines()[:8]]), flush=True)

    needed = list(dict.fromkeys((case.kind, case.line.program) for case in due if not reason_to_skip(case)))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        built = dict(zip(needed, pool.map(lambda key: build(*key), needed)))
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(judge, [case for case in due if not case.line.gigabytes]))
    for case in due:
        if case.line.gigabytes:
            judge(case)
    return 0 if summarise(cases, record) else 1


if __name__ == "__main__":
    sys.exit(main())
