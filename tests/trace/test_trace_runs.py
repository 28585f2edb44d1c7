"""The check on what the library itself records: real runs, dry runs, and a job that still hangs."""

import subprocess
import time

import pytest

FAULTS = {
    "healthy": [],
    "mismatch": [("mismatch", "call #2", "ranks 0-1 called all_reduce of 96", "rank 2 called")],
    "early_exit": [("never arrived", "rank 2 never came to all_reduce #3", "ended after")],
    "crossed_groups": [
        (
            "deadlock",
            'ranks 0-1 wait for rank 2 in all_reduce #1 on "gradients"',
            'rank 2 waits for ranks 0-1 in all_reduce #1 on "metrics"',
        )
    ],
    "crossed_waits": [("deadlock", 'barrier #1 on "gradients"', 'barrier #1 on "metrics"')],
    "ring_of_sends": [("deadlock", "ranks 0-2 wait for each other", "rank 2 waits for rank 0")],
    "wrong_tag": [("unmatched send", "tag 1"), ("unmatched receive", "rank 0 never sent", "tag 2")],
    "long_run": [("unmatched send", "message #1500", "1500 sent and 1499 asked for")],
}


def start(trace, scenario, folder, **more) -> subprocess.Popen:
    settings = {
        "SYMCOLL_TRACE": folder,
        "SYMCOLL_TRACE_BYTES": 65536,
        "SYMCOLL_TIMEOUT_MS": 60_000,
        **more,
    }
    return subprocess.Popen(
        [trace.programs / "symcoll", "run", "-n3", trace.programs / "trace_scenarios", scenario],
        env=trace.environment | {name: str(value) for name, value in settings.items()},
    )


def dry_run(trace, scenario, folder):
    subprocess.run(
        [trace.programs / "trace_scenarios", scenario, "3", folder], check=True, timeout=60
    )
    return folder


@pytest.fixture(scope="module")
def real(trace, tmp_path_factory):
    """Runs them all at once, as most of their time is spent waiting."""
    root = tmp_path_factory.mktemp("real")
    jobs = [
        start(trace, name, root / name, DEADLOCK_FILE=root / f"{name}.marks")
        for name in [*FAULTS, "straggler"]
    ]
    assert [job.wait(120) for job in jobs] == [0] * len(jobs)
    return root


def assert_found(findings, expected):
    causes = [found for found in findings if found[0] != "failed call"]
    assert [kind for kind, _ in causes] == [kind for kind, *_ in expected], findings
    for (_, text), (_, *phrases) in zip(causes, expected, strict=True):
        assert [phrase for phrase in phrases if phrase not in text] == [], text


@pytest.mark.parametrize("scenario", FAULTS)
def test_real_and_dry_runs_get_the_same_verdict(trace, real, tmp_path, scenario):
    assert_found(trace.findings(real / scenario), FAULTS[scenario])
    assert_found(trace.findings(dry_run(trace, scenario, tmp_path)), FAULTS[scenario])


def test_a_healthy_job_has_no_finding_and_no_note(trace, real):
    assert trace.run("check", real / "healthy").stdout.splitlines()[1:] == ["", "No problem found."]


def test_the_librarys_own_message_follows_the_cause(trace, real):
    kind, text = trace.findings(real / "mismatch")[1]
    assert kind == "failed call"
    assert "passed 48 x f32" in text


def test_overwritten_calls_are_noted(trace, real):
    assert (
        "oldest calls of ranks 0-2 were overwritten" in trace.check(real / "long_run")["notes"][0]
    )


def test_the_straggler_is_named(trace, real):
    waits = [call for call in trace.calls(real / "straggler") if call["op"] == "all_reduce"]
    for number in range(1, 5):
        met = [call for call in waits if call["number"] == number]
        last = max(met, key=lambda call: call["begin_ns"])
        for call in met:
            assert call.get("waiting_ns", 0) == last["begin_ns"] - call["begin_ns"]
            assert call.get("waited_for", call["rank"]) == last["rank"]


def test_a_job_that_still_hangs_and_then_is_killed(trace, tmp_path):
    expected = [("deadlock", "ranks 0-1 are in all_reduce of 4096", "rank 2 is in all_reduce of 1")]
    with start(trace, "crossed_groups", tmp_path) as job:
        try:
            deadline = time.monotonic() + 60
            while "ranks 0-2 wait for" not in trace.run("check", tmp_path, status=None).stdout:
                assert time.monotonic() < deadline
                time.sleep(0.02)
            assert_found(trace.findings(tmp_path), expected)
        finally:
            job.kill()
    assert trace.findings(tmp_path)[0][0] == "deadlock"


def test_a_job_that_runs_well_has_no_finding(trace, tmp_path):
    with start(trace, "endless", tmp_path) as job:
        try:
            deadline = time.monotonic() + 60
            while True:
                result = trace.run("check", tmp_path, status=None)
                if "stuck or absent: ranks 0-2" in result.stdout:
                    break
                assert time.monotonic() < deadline
            assert result.returncode == 0, result.stdout
        finally:
            job.kill()
