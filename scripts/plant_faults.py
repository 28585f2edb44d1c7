#!/usr/bin/env python3
"""Plants one-line faults in a copy of the sources, one at a time. A test must catch each."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).resolve().parent.parent
PATIENCE_S = 60

Command = list[str | Path]


class Fault(NamedTuple):
    what: str
    file: str
    right: str
    wrong: str
    test: str  # a test program, and optionally its cases


FAULTS = (
    Fault(
        "one header instead of two",
        "src/core/header.h",
        "headers[number % 2]",
        "headers[0]",
        "sequences tiny_calls_back_to_back",
    ),
    Fault(
        "two ranks do not compare counts",
        "src/core/exchange.h",
        "theirs->count != count",
        "false",
        "mismatch on_the_count",
    ),
    Fault(
        "a traded header counts as its owner's",
        "src/core/header.c",
        "sc_header_side(group, side, number) == rank",
        "side == rank",
        "late one_of_two_is_named_with_its_last_call",
    ),
    Fault(
        "counts are not compared",
        "src/core/exchange.c",
        " || header->count != call->count ||",
        " ||",
        "mismatch on_the_count",
    ),
    Fault(
        "a step may be one behind",
        "src/core/exchange.c",
        "(int64_t)(steps - group->steps) >= 0",
        "(int64_t)(steps - group->steps) >= -1",
        "shapes mixed_buffers",
    ),
    Fault(
        "a rank that leaves fails a call that it had completed",
        "src/core/exchange.c",
        "->completed) < wait->group->call_number",
        "->completed) <= wait->group->call_number",
        "lost a_completed_call_outlasts_a_straggler",
    ),
    Fault(
        "a late reader does not test the failure word",
        "src/core/turn.h",
        "SC_TRY(sc_failure_of_call(group, group->call_number));",
        "",
        "late a_late_rank_neither_writes_nor_trusts_returned_buffers",
    ),
    Fault(
        "a ring wakes nobody",
        "src/base/wait.c",
        "FUTEX_WAKE, INT_MAX",
        "FUTEX_WAKE_PRIVATE, INT_MAX",
        "late sleepers_are_woken",
    ),
    Fault(
        "one half of the staging area instead of two",
        "src/engines/host/staging.h",
        "round % 2 * SC_STAGING_HALF",
        "round % 1 * SC_STAGING_HALF",
        "sequences mixed_calls_on_several_groups",
    ),
    Fault(
        "a sender returns while peers read its input",
        "src/engines/host/one_shot.c",
        "call->in_bytes > 0 ? sc_step_wait(host->group) : SYMCOLL_OK",
        "SYMCOLL_OK",
        "sequences mixed_calls_on_several_groups",
    ),
    Fault(
        "a blocking receive overtakes a posted one",
        "src/messages/shortcut.c",
        "LIST_EMPTY(&mailbox->pending) && ",
        "",
        "messages blocking_receives_keep_their_place",
    ),
    Fault(
        "a message overtakes an unmatched one",
        "src/messages/shortcut.c",
        " && TAILQ_EMPTY(&sc_mailbox_bucket(mailbox, call->tag)->unmatched)",
        "",
        "messages blocking_receives_keep_their_place",
    ),
    Fault(
        "a rank that was struck off can still answer",
        "src/core/roll_call.c",
        "atomic_load(own) & ~(uint64_t)STRUCK_OFF",
        "atomic_load(own)",
        "shrink late_rank_is_told",
    ),
    Fault(
        "half of the ranks count as a majority",
        "src/network/ballot.c",
        "2 * members > living",
        "2 * members >= living",
        "shrink halves_both_stop.hosts",
    ),
    Fault(
        "ties round up, not to even",
        "src/kernels/small_floats.h",
        "(value >> shift & 1)) >> shift",
        "1) >> shift",
        "kernels_values",
    ),
    Fault(
        "avg multiplies by an inexact reciprocal",
        "src/kernels/arithmetic.h",
        "(source_count & (source_count - 1)) == 0",
        "source_count > 0",
        "kernels_values",
    ),
    Fault(
        "min and max lose one kind of NaN",
        "src/kernels/arithmetic.h",
        "[SYMCOLL_F8_E5M2] = {1, FLOATING, 3}",
        "[SYMCOLL_F8_E5M2] = {1, FLOATING, 2}",
        "kernels_values",
    ),
    Fault(
        "the caller's flush mode is kept",
        "src/kernels/float_mode.h",
        "SC_FLOAT_MODE_STATUS_FLAGS) == SC_FLOAT_MODE_DEFAULT",
        "SC_FLOAT_MODE_STATUS_FLAGS) >= SC_FLOAT_MODE_DEFAULT",
        "kernels_float_modes",
    ),
)


def verdict_of(test: str, build: Path) -> str:
    program, *cases = test.split()
    compile_it: Command = [
        "cmake",
        "--build",
        build,
        "--parallel",
        str(os.cpu_count()),
        "--target",
        f"test_{program}",
    ]
    subprocess.run(compile_it, check=True, stdout=subprocess.DEVNULL)
    with subprocess.Popen(
        [build / "bin" / f"test_{program}", *cases],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            return "passes" if process.wait(PATIENCE_S) in (0, 77) else "fails"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return "hangs"


def is_caught(fault: Fault, copy: Path) -> bool:
    path = copy / fault.file
    text = path.read_text()
    if text.count(fault.right) != 1:
        sys.exit(f"{fault.file} must have this exactly once: {fault.right}")
    path.write_text(text.replace(fault.right, fault.wrong))
    verdict = verdict_of(fault.test, copy / "build")
    path.write_text(text)
    print(f"{fault.what}: {fault.test} {verdict}", flush=True)
    return verdict == "fails"


def main() -> None:
    chosen = [fault for fault in FAULTS if all(word in fault.what for word in sys.argv[1:])]
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "symcoll")
        shutil.copytree(SOURCE, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*"))
        options = ["-DSYMCOLL_CUDA=OFF", "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 -w"]
        configure: Command = ["cmake", "-S", copy, "-B", copy / "build", *options]
        subprocess.run(configure, check=True, stdout=subprocess.DEVNULL)
        for test in sorted({fault.test for fault in chosen}):
            if verdict_of(test, copy / "build") != "passes":
                sys.exit(f"{test} does not pass even without a fault")
        caught = sum(is_caught(fault, copy) for fault in chosen)
    print(f"{caught} of {len(chosen)} faults were caught")
    sys.exit(caught < len(chosen))


if __name__ == "__main__":
    main()
