"""Running the benchmark programs, and reading what they print."""

from __future__ import annotations

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

Command = Sequence[str | Path]

TIMEOUT_SECONDS = 900
PROBE_SECONDS = 120
GRACE_SECONDS = 5
SHOWN_CHARACTERS = 2000  # of a failed program's output


class BenchError(Exception):
    """A failure whose message is all that the user needs."""


class ProgramError(BenchError):
    """With what the program had printed by then."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text}\033[K", end="", file=sys.stderr, flush=True)


def start_process(
    command: Command,
    environment: Mapping[str, str] | None,
    output: int | IO[str],
    errors: int | IO[str] | None,
) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            command,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            text=True,
            errors="replace",
            start_new_session=True,  # for end_process
        )
    except OSError as error:
        raise BenchError(f"cannot run {shlex.join(map(str, command))}: {error}") from None


def end_process(process: subprocess.Popen[str]) -> None:
    """With its children. It is asked first, which lets any launcher end its ranks."""
    for ending in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, ending)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)


def output_of(
    command: Command,
    environment: Mapping[str, str] | None = None,
    seconds: float = TIMEOUT_SECONDS,
) -> str:
    shown = shlex.join(map(str, command))
    with start_process(command, environment, subprocess.PIPE, subprocess.PIPE) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired as expiry:
            printed = (expiry.output or b"").decode(errors="replace")
            raise ProgramError(f"{shown} ran for over {seconds} s", printed) from None
        finally:
            end_process(process)
    if process.returncode != 0:
        last_words = (output + errors)[-SHOWN_CHARACTERS:]
        raise ProgramError(f"{shown} ended with status {process.returncode}:\n{last_words}", output)
    return output


@dataclass(frozen=True)
class Job:
    """A command that starts `ranks` ranks, which then take turns."""

    ranks: int
    command: Command
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Build:
    """A build directory of symcoll."""

    path: Path

    def program(self, name: str) -> Path:
        return self.path / "bin" / name

    def launch(self, name: str, ranks: int, *arguments: str) -> Command:
        launcher: Command = [self.program("symcoll"), "run", f"-n{ranks}"]
        return [*launcher, self.program(f"bench_{name}"), *arguments]

    def probe(self, name: str, ranks: int, *arguments: str) -> dict[str, Any]:
        output = output_of(self.launch(name, ranks, *arguments), seconds=PROBE_SECONDS)
        try:
            report: dict[str, Any] = json.JSONDecoder().raw_decode(output, output.index('{"'))[0]
        except ValueError:
            raise BenchError(f"bench_{name} printed no report:\n{output}") from None
        return report
