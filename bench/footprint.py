"""usage: footprint.py RANKS PROGRAM

Starts footprint.c's program with the mpiexec on PATH. Prints the milliseconds until every rank has returned from
MPI_Init and, for each stage at which the ranks stand still, in KiB: the largest private memory of a rank, and the
proportional set size and page tables of the whole job, launcher included. The proportional size counts a shared
page once.
"""

import contextlib
import os
import select
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STAGES = ["init", "collectives"]
PID = struct.Struct("i")


def numbers(pid: int, file: str) -> dict[str, int]:
    lines = map(str.split, Path(f"/proc/{pid}/{file}").read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) for words in lines if len(words) > 1 and words[1].isdigit()}


def family(ancestor: int) -> list[int]:
    """A process and its descendants that have memory, which a zombie has not."""
    children: dict[int, list[int]] = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            if "VmPTE" in (status := numbers(pid, "status")):
                children.setdefault(status["PPid"], []).append(pid)
    members = [ancestor]
    for member in members:
        members += children.get(member, [])
    return members


def await_ranks(count: int, arrivals: int, job: subprocess.Popen[bytes]) -> list[int]:
    pids = b""
    while len(pids) < count * PID.size:
        if select.select([arrivals], [], [], 1)[0]:
            pids += os.read(arrivals, count * PID.size)
        elif job.poll() is not None:
            sys.exit(f"footprint.py: mpiexec ended early, with status {job.returncode}")
    return [pid for (pid,) in PID.iter_unpack(pids)]


def report(stage: str, ranks: list[int], launcher: int) -> None:
    memory = {pid: numbers(pid, "smaps_rollup") for pid in family(launcher)}
    print(f"{stage}-private", max(memory[pid]["Private_Clean"] + memory[pid]["Private_Dirty"] for pid in ranks))
    print(f"{stage}-total", sum(it["Pss"] for it in memory.values()))
    print(f"{stage}-page-tables", sum(numbers(pid, "status")["VmPTE"] for pid in memory))


def main(count: int, program: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        pipes = {}
        for name in ["arrivals", *STAGES]:
            os.mkfifo(f"{folder}/{name}")
            pipes[name] = os.open(f"{folder}/{name}", os.O_RDWR)
        start = time.monotonic()
        job = subprocess.Popen(["mpiexec", "-n", str(count), program, folder], stdin=subprocess.DEVNULL)
        for stage in STAGES:
            ranks = await_ranks(count, pipes["arrivals"], job)
            if stage == "init":
                print("start-up", (time.monotonic() - start) * 1e3)
            report(stage, ranks, job.pid)
            os.write(pipes[stage], bytes(count))
        return job.wait()


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2]))
