#!/usr/bin/env python3
"""Measures symcoll against Open MPI between two hosts of one rank: network namespaces, over TCP.

Both stay alive on the same two cores, and take short turns as in compare.py, which also finds Open
MPI in the same way. Each size is compared with the faster of its own TCP transport and UCX's.
"""

from __future__ import annotations

import argparse
import os
import random
import shlex
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from contestants import Contestant  # noqa: E402
from machine import confine_to_two_cores  # noqa: E402
from options import parse_sizes  # noqa: E402
from peers import OPEN_MPI, SOURCE, Mpi, choose_mpi, compile_sweep  # noqa: E402
from programs import BenchError, Build, Job  # noqa: E402

TARGET = 1.1
TURN_SECONDS = 0.002
COLLECTIVES = "all_reduce,all_gather,reduce_scatter,all_to_all,broadcast,sendrecv"
MPI_PATHS = {
    "tcp": {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp"},
    "ucx": {**OPEN_MPI.paths["ucx"], "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "eth0"},
}


def symcoll_job(build: Build, cpus: list[int], store: str) -> Job:
    program = shlex.quote(str(build.path / "bin/bench_contestant"))
    ranks = [
        f'SYMCOLL_RANK={rank} ip netns exec host{rank} taskset -c {cpu} {program} ordinary "$@"'
        for rank, cpu in enumerate(cpus)
    ]
    command = ["sh", "-c", f"{ranks[1]} & {ranks[0]} && wait $!", "sh"]
    settings = {"SYMCOLL_SIZE": "2", "SYMCOLL_STORE_PATH": store, "UCX_NET_DEVICES": "eth0"}
    return Job(2, command, settings)


def mpi_job(mpi: Mpi, program: Path, path: str) -> Job:
    agent = str(SOURCE / "tests/network/on_host.sh")
    agents = dict.fromkeys(("PRTE_MCA_plm_ssh_agent", "OMPI_MCA_plm_rsh_agent"), agent)
    launch = [str(mpi.launcher), "--host", "10.0.0.1,10.0.0.2", "--bind-to", "none", "-n", "2"]
    return Job(
        2,
        ["ip", "netns", "exec", "host0", *launch, program],
        {**OPEN_MPI.environment, **agents, **MPI_PATHS[path]},
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, default=Path("build"), help="the build directory (default: build)")
    add("-c", "--collectives", default=COLLECTIVES, help=f"default: {COLLECTIVES}")
    add("-s", "--sizes", type=parse_sizes, default="8,256,4K,64K,256K,1M,4M,16M")
    add("-r", "--rounds", type=int, default=15, help="turns at each size (default: 15)")
    return parser.parse_args()


def race(
    contestants: dict[str, Contestant], collective: str, size: int, rounds: int
) -> dict[str, list[float]]:
    """Microseconds for a call, by contestant and round."""
    times: dict[str, list[float]] = {name: [] for name in contestants}
    steps = dict.fromkeys(contestants, 1)
    for _ in range(rounds + 1):
        for name in random.sample(list(contestants), len(contestants)):
            timing = contestants[name].take_turn(
                collective, "f32", size, offset=0, untimed_steps=1, steps=steps[name]
            )
            steps[name] = max(1, round(TURN_SECONDS / timing.step))
            times[name].append(1e6 * (timing.step - timing.baseline))
    return {name: turns[1:] for name, turns in times.items()}  # the first finds the steps


def measure(
    contestants: dict[str, Contestant], collective: str, sizes: list[int], rounds: int
) -> None:
    print(f"\n{collective}, us\n{'bytes':>10}" + "".join(f"{name:>14}" for name in contestants))
    ratios = []
    for size in sizes:
        times = race(contestants, collective, size, rounds)
        medians = {name: statistics.median(turns) for name, turns in times.items()}
        rival = min((name for name in times if name != "symcoll"), key=medians.__getitem__)
        pairs = zip(times["symcoll"], times[rival], strict=True)
        ratios.append(statistics.median(ours / theirs for ours, theirs in pairs))
        cells = "".join(f"{time:14.1f}" for time in medians.values())
        print(f"{size:10}{cells}{ratios[-1]:8.2f}x")
    mean = statistics.geometric_mean(ratios)
    print(f"geometric mean {mean:.2f}x, worst {max(ratios):.2f}x (target: {TARGET}x)", flush=True)


def compare(arguments: argparse.Namespace) -> None:
    build = Build(arguments.build.resolve())
    mpi = choose_mpi(OPEN_MPI, build)
    if not mpi:
        raise BenchError("found no Open MPI")
    program = compile_sweep(mpi, build)
    if "TEST_HOSTS" not in os.environ:  # only now, as installing needs the real network
        script = str(SOURCE / "tests/network/hosts.sh")
        os.execvp("sh", ["sh", script, "2", sys.executable, *sys.argv])
    cpus = confine_to_two_cores()
    print(f"Open MPI {mpi.version}; CPUs {cpus}; medians of {arguments.rounds} interleaved turns")
    with tempfile.TemporaryDirectory() as store, ExitStack() as stack:
        jobs = {"symcoll": symcoll_job(build, cpus, store)}
        jobs |= {f"Open MPI {path}": mpi_job(mpi, program, path) for path in MPI_PATHS}
        contestants = {}
        for name, job in jobs.items():
            contestants[name] = Contestant(job, cpus, max(arguments.sizes))
            stack.callback(contestants[name].close)
            contestants[name].await_ranks()
        os.sched_setaffinity(0, cpus[:1])  # see Contestant.take_turn
        for collective in arguments.collectives.split(","):
            measure(contestants, collective, arguments.sizes, arguments.rounds)


if __name__ == "__main__":
    try:
        compare(parse_arguments())
    except BenchError as error:
        sys.exit(f"versus_mpi.py: {error}")
