"""What the parts of a run share: the machine, the libraries, the user's choices, the results."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from figures import size_text
from machine import available_bytes, confined_to
from peers import Peer
from programs import BenchError, Build, Job, note
from racing import Track, pool_bytes
from results import SYMCOLL, Gap, Race, Results, ours

BUFFERS_A_RANK = 3  # an input, an output, and one that an MPI may allocate
MEMORY_SHARE = 0.6


class NotRunError(BenchError):
    """The machine lacks what a part needs."""


@dataclass(frozen=True)
class Run:
    """What to measure on, for how long, and where the results go."""

    build: Build
    cores: list[int]
    peers: list[Peer]
    collectives: list[str]
    chosen_sizes: list[int] | None  # instead of each part's own
    buffers: list[str]
    also: list[str]
    rounds: int
    torch_flags: str
    results: Results
    part: str = ""

    @property
    def pair(self) -> list[int]:
        if len(self.cores) < 2:
            raise NotRunError("it needs two cores")
        return self.cores[:2]

    def sizes(self, own: Sequence[int]) -> list[int]:
        return list(self.chosen_sizes or own)

    def fewer_rounds(self, divisor: int) -> int:
        """For a part whose turns are long."""
        return max(self.rounds // divisor, min(self.rounds, 3))

    def leave_gap(self, reason: str, failed: bool = False) -> None:
        note(f"{self.part}: {'FAILED' if failed else 'not run'}: {reason}")
        self.results.gaps.append(Gap(self.part, reason, failed))

    def new_race(self, call: str, ranks: int = 2, cores: int = 2, unit: str = "us") -> Race:
        self.results.races.append(Race(self.part, call, ranks, cores, unit))
        return self.results.races[-1]

    def our_jobs(self, ranks: int) -> dict[str, Job]:
        jobs = {}
        for kind in self.buffers:
            job = jobs[ours(kind)] = Job(ranks, self.build.launch("contestant", ranks, kind))
            for index, other in enumerate(self.also, 1):
                jobs[ours(f"{kind} #{index}")] = _vary(job, kind, other)
        return jobs

    def all_jobs(self, ranks: int, cores: int) -> dict[str, Job]:
        theirs = {
            f"{peer.mpi.flavor.name}, {path}": peer.job(ranks, path, crowded=ranks > cores)
            for peer in self.peers
            for path in peer.mpi.flavor.paths
        }
        return theirs | self.our_jobs(ranks)

    def fitting(self, wanted: Sequence[int], jobs: Mapping[str, Job]) -> list[int]:
        """All jobs keep their buffers for as long as they live."""
        return self.fitting_ranks(wanted, sum(job.ranks for job in jobs.values()))

    def fitting_ranks(self, wanted: Sequence[int], ranks: int) -> list[int]:
        most = MEMORY_SHARE * available_bytes() / (BUFFERS_A_RANK * ranks)
        fitting = [size for size in wanted if pool_bytes(size) <= most]
        if not fitting:
            raise NotRunError(f"too little memory for {ranks} processes")
        if len(fitting) < len(wanted):
            self.leave_gap(
                f"sizes above {size_text(fitting[-1])} on {ranks} processes, for lack of memory"
            )
        return fitting

    def track(self, jobs: Mapping[str, Job], cpus: Sequence[int]) -> Track:
        def on_failure(job: str, reason: str) -> None:
            self.leave_gap(f"{job}: {reason}", failed=job.startswith(SYMCOLL))

        return Track(jobs, cpus, on_failure)

    def probe(self, name: str, ranks: int, *arguments: str) -> dict[str, Any]:
        with confined_to(self.pair):
            return self.build.probe(name, ranks, *arguments)


def _vary(job: Job, kind: str, other: str) -> Job:
    """`other` is a build directory, or settings."""
    if Path(other).is_dir():
        return replace(job, command=Build(Path(other)).launch("contestant", job.ranks, kind))
    return replace(job, command=["env", *shlex.split(other), *job.command])
