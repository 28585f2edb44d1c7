"""Libraries that stay alive and asleep, and get the cores in turn. turns.c is the other side."""

from __future__ import annotations

import os
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from programs import SHOWN_CHARACTERS, BenchError, Job, end_process, start_process

GREETING = struct.Struct("3q")
REQUEST = struct.Struct("24s8s6q")
REPLY = struct.Struct("4dq")

PATIENCE_SECONDS = 60  # for a start or a turn
EXIT_SECONDS = 5
EXCHANGES = 32


class Timing(NamedTuple):
    """In seconds."""

    step: float  # to rewrite, call and read
    baseline: float  # the same without the call
    line_before: float  # to exchange a cache line; 0 where ranks share cores
    line_after: float


class Contestant:
    """A running job, each of whose ranks has two buffers of `pool_bytes`."""

    def __init__(self, job: Job, cpus: Sequence[int], pool_bytes: int) -> None:
        self._size = job.ranks
        self._pool_bytes = pool_bytes
        self._exchanges = EXCHANGES if job.ranks <= len(cpus) else 0
        self._ranks: dict[int, socket.socket] = {}
        # A socket's path must be short, and no disk should lie behind the exchanged lines.
        parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        self._folder = tempfile.TemporaryDirectory(prefix="symcoll-bench-", dir=parent)
        self._log = Path(self._folder.name, "log")
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(f"{self._folder.name}/turns")
        self._listener.listen(job.ranks)
        with self._log.open("w") as log:
            command = [*job.command, "--turns", self._folder.name]
            self._process = start_process(command, job.environment, log, log)

    def await_ranks(self) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        self._listener.settimeout(0.05)
        while len(self._ranks) < self._size:
            try:
                connection, _ = self._listener.accept()
            except TimeoutError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise self._failure("did not start") from None
                continue
            connection.settimeout(PATIENCE_SECONDS)
            rank, size, cpus = self._receive(connection, GREETING)
            self._ranks[int(rank)] = connection
            if (size, cpus) != (self._size, 1):
                raise self._failure(f"is not one group of {self._size} ranks with a CPU each")

    def take_turn(
        self, call: str, element: str, size: int, *, offset: int, untimed_steps: int, steps: int
    ) -> Timing:
        numbers = (size, offset, self._pool_bytes, untimed_steps, steps, self._exchanges)
        request = REQUEST.pack(call.encode(), element.encode(), *numbers)
        try:
            for rank in reversed(range(self._size)):  # rank 0 takes this process's core
                self._ranks[rank].send(request)
        except OSError:
            raise self._failure("has ended") from None
        replies = [self._receive(self._ranks[rank], REPLY) for rank in range(self._size)]
        *seconds, wrong_calls = replies[0]
        if wrong_calls:
            raise self._failure("gave a wrong result")
        return Timing(*seconds)

    def dismiss(self) -> None:
        for connection in (self._listener, *self._ranks.values()):
            connection.close()

    def close(self) -> None:
        self.dismiss()
        self._await_exit()
        self._folder.cleanup()

    def _await_exit(self) -> None:
        try:
            self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            end_process(self._process)

    def _receive(self, connection: socket.socket, layout: struct.Struct) -> tuple[float, ...]:
        try:
            return layout.unpack(connection.recv(layout.size))
        except TimeoutError:
            raise self._failure(f"gave no answer for {PATIENCE_SECONDS} s") from None
        except (OSError, struct.error):
            self._await_exit()  # for its last words
            raise self._failure("has ended") from None

    def _failure(self, what: str) -> BenchError:
        end_process(self._process)
        output = self._log.read_text(errors="replace").strip()[-SHOWN_CHARACTERS:]
        return BenchError(f"{what}: {output}" if output else what)
