"""Who gets the cores when.

A round goes through all calls and sizes, and at each gives every entrant a turn of about a
millisecond. So entrants, and neighbouring sizes, are compared moments apart, while the rounds of
one size are spread over the whole run, and all sizes meet the same mixture of the host's moods.

Luck that lasts is evened out too. Which physical pages a library gets can change the time of its
small calls by a quarter, so the jobs are started afresh every few rounds, and small buffers move.
"""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from contestants import Contestant, Timing
from estimates import Scores
from figures import size_text
from machine import confined_to
from programs import BenchError, Job, show_progress
from results import Race, Turn

TURN_SECONDS = 0.0005
CROWDED_TURN_SECONDS = 0.004  # spans time slices
ROUNDS_A_START = 6
FEWEST_ROUNDS = 4
BEATEN_RUN_EVERY = 4  # rounds: a rival that is far behind at a size gets fewer, and may catch up
FULL_ROUNDS_BYTES = 1 << 20  # over all ranks; larger sizes get fewer
UNCACHED_BYTES = 16 << 20  # on each core; from here on, no step is needed to warm the caches
TIE_BREAK_SHARE = 0.2  # of the time that the regular rounds took
MOST_TIMES_ROUNDS = 4  # with those for close calls

WARM_UP_MESSAGES = {
    64: 512,
    1000: 1024,
    4096: 1024,
    8000: 1024,
    32 << 10: 256,
}  # how many of each size

ROAMING_BYTES = 1 << 20
ROAMING_RANGE = 4 << 20
PAGE_BYTES = 4096


class Entrant(NamedTuple):
    job: str
    call: str
    element: str = "f32"


@dataclass
class Heat:
    """A race that is being run."""

    race: Race
    entrants: dict[str, Entrant]
    sizes: Sequence[int]
    steps: dict[tuple[str, int], int] = field(default_factory=dict)  # by entrant and size


def pool_bytes(largest_size: int) -> int:
    return max(largest_size, ROAMING_BYTES + ROAMING_RANGE)


class Lap(NamedTuple):
    """One round of one heat."""

    round: int
    heat: Heat
    sizes: Sequence[int]


CloseCalls = Callable[[Scores], Collection[int]]


def rounds_at(all_bytes: int, rounds: int) -> int:
    share: float = min(1, (FULL_ROUNDS_BYTES / all_bytes) ** 0.36)
    return max(min(rounds, FEWEST_ROUNDS), round(rounds * share))


def _plan(heats: Sequence[Heat], rounds: int, close_calls: CloseCalls) -> Iterator[Lap]:
    """Lazily, as the last laps depend on the results of the first."""
    start = time.monotonic()
    for index in range(rounds):
        for heat in heats:
            ranks = heat.race.ranks
            yield Lap(index, heat, [n for n in heat.sizes if index < rounds_at(n * ranks, rounds)])
    if rounds < ROUNDS_A_START:
        return
    deadline = start + (1 + TIE_BREAK_SHARE) * (time.monotonic() - start)
    for first in range(rounds, MOST_TIMES_ROUNDS * rounds, ROUNDS_A_START):
        ties = [(heat, sorted(close_calls(Scores(heat.race)))) for heat in heats]
        for index in range(first, first + ROUNDS_A_START):
            if time.monotonic() > deadline:
                return
            yield from (Lap(index, heat, sizes) for heat, sizes in ties if sizes)


def _warm_up(contestant: Contestant, ranks: int) -> None:
    """UCX is ten times as slow until it has touched each buffer of its rings, one a message."""
    for part, messages in WARM_UP_MESSAGES.items():
        size, steps = min(part * ranks, ROAMING_BYTES), max(1, messages // (ranks - 1))
        contestant.take_turn("all_to_all", "f32", size, offset=0, untimed_steps=0, steps=steps)


class Track:
    """Jobs that share some cores. One that fails drops out, and `on_failure` gets its name and the
    reason."""

    def __init__(
        self,
        jobs: Mapping[str, Job],
        cpus: Sequence[int],
        on_failure: Callable[[str, str], None],
    ) -> None:
        self._jobs = dict(jobs)
        self._cpus = cpus
        self._on_failure = on_failure
        self._contestants: dict[str, Contestant] = {}
        self._touched: dict[str, int] = {}  # the largest size that each contestant has seen
        self._chance = random.Random(0)

    def run(
        self,
        heats: Sequence[Heat],
        rounds: int,
        close_calls: CloseCalls = lambda _: (),
    ) -> None:
        """Adds turns to the races as they come. The sizes that `close_calls` names get more."""
        plan = _plan(heats, rounds, close_calls)
        # Many ranks take long to start, and their luck evens out among themselves.
        rounds_a_start = ROUNDS_A_START if heats[0].race.ranks == 2 else MOST_TIMES_ROUNDS * rounds
        try:
            for _, stint in groupby(plan, key=lambda lap: lap.round // rounds_a_start):
                with self._started(heats):
                    for lap in stint:
                        self._run_lap(lap, rounds)
        finally:
            show_progress("")
            for heat in heats:
                turns = heat.race.turns
                heat.race.turns = {name: turns[name] for name in heat.entrants if name in turns}

    @contextmanager
    def _started(self, heats: Sequence[Heat]) -> Iterator[None]:
        pool = pool_bytes(max(size for heat in heats for size in (0, *heat.sizes)))
        self._touched = dict.fromkeys(self._jobs, ROAMING_BYTES)
        self._contestants = {}
        with confined_to(self._cpus), ExitStack() as stack:
            for name, job in self._jobs.items():
                self._contestants[name] = Contestant(job, self._cpus, pool)
                stack.callback(self._contestants[name].close)
            for contestant in self._contestants.values():
                stack.callback(contestant.dismiss)  # all wind down at once
            os.sched_setaffinity(0, self._cpus[:1])  # see Contestant.take_turn
            for name, contestant in self._contestants.items():
                try:
                    contestant.await_ranks()
                    _warm_up(contestant, self._jobs[name].ranks)
                except BenchError as error:
                    self._drop(name, str(error))
            yield

    def _drop(self, job: str, reason: str) -> None:
        del self._jobs[job]
        self._on_failure(job, reason)

    def _run_lap(self, lap: Lap, rounds: int) -> None:
        index, heat, sizes = lap
        race = heat.race
        progress = f"round {index + 1} of {rounds}" if index < rounds else "close calls"
        show_progress(f"{race.part}, {race.ranks} ranks, {progress}: {race.call}")
        for size in sizes:
            roams = size <= ROAMING_BYTES
            offset = self._chance.randrange(0, ROAMING_RANGE, PAGE_BYTES) if roams else 0
            resting = Scores(race).beaten_rivals(size) if index % BEATEN_RUN_EVERY else ()
            names = [name for name in heat.entrants if name not in resting]
            for name in self._chance.sample(names, len(names)):
                if (job := heat.entrants[name].job) not in self._jobs:
                    continue
                try:
                    timing = self._take_turn(heat, name, size, offset)
                except BenchError as error:
                    self._drop(job, f"at {race.call} of {size_text(size)}, {error}")
                    continue
                times = (timing.step - timing.baseline, timing.line_before, timing.line_after)
                race.add(name, size, Turn(index, *(float(f"{1e6 * each:.4g}") for each in times)))

    def _take_turn(self, heat: Heat, name: str, size: int, offset: int) -> Timing:
        job, call, element = heat.entrants[name]
        race = heat.race
        seconds = CROWDED_TURN_SECONDS if race.ranks > race.cores else TURN_SECONDS

        def turn() -> Timing:
            steps = heat.steps.get((name, size), 1)
            untimed = 0 if size * race.ranks >= UNCACHED_BYTES * race.cores else 1 + steps // 4
            timing = self._contestants[job].take_turn(
                call, element, size, offset=offset, untimed_steps=untimed, steps=steps
            )
            # One disturbed turn must not leave the next with a handful of steps.
            heat.steps[name, size] = max(1, steps // 2, round(seconds / timing.step))
            return timing

        if size > self._touched[job]:
            self._touched[job] = size
            turn()  # takes the page faults
        elif size <= ROAMING_BYTES and (name, size) not in heat.steps:
            turn()  # finds the number of steps, though the first call is slow
            if heat.steps[name, size] > 1:
                turn()
        return turn()
