"""The figures of a report, and hostile text in each of its forms."""

import json
import unicodedata

import pytest
from made_up import (
    ASYNCHRONOUS,
    HOSTILE_NAMES,
    PROFILE,
    RECV_COUNTS,
    SEND_COUNTS,
    Job,
    hostile_job,
)

MS = 1_000_000


@pytest.fixture
def two_hosts(tmp_path):
    """Rank 2 is 3 ms late, twice. Its host's monotonic clock is 5 s ahead."""
    job = Job(4)
    pair = job.group(b"pair", [0, 1])
    for each in job:
        ahead = 5000 * MS * (each.rank // 2)
        each.host, each.clock, each.wall_offset = b"b" if ahead else b"a", ahead, 10**18 - ahead
        for start in (ahead + 10 * MS, ahead + 20 * MS):
            begin = start + 3 * MS * (each.rank == 2)
            each.call("all_reduce", count=100, begin=begin, end=start + 4 * MS)
    for each in job[:2]:
        span = {"begin": 30 * MS + each.rank * MS, "end": 32 * MS}
        each.wait(each.call("all_gather", pair, bytes_out=8, flags=ASYNCHRONOUS, **span), **span)
    return job.save(tmp_path)


def matrix(report):
    cells = [[0] * len(report["traffic"]["rows"]) for _ in report["traffic"]["rows"]]
    for row, runs in zip(cells, report["traffic"]["rows"], strict=True):
        for first, count, value in runs:
            row[first : first + count] = [value] * count
    return cells


def test_time_bytes_and_waiting(trace, two_hosts):
    report = trace.report(two_hosts)
    assert report["by_group"] == [
        {"op": "all_reduce", "ranks": 4, "group": 0, "calls": 8, "bytes_in": 3200}
        | {"bytes_out": 3200, "ns": 26 * MS, "waiting_ns": 18 * MS},
        {"op": "all_gather", "ranks": 2, "group": 1, "calls": 2, "bytes_in": 8}
        | {"bytes_out": 16, "ns": 3 * MS, "waiting_ns": MS},
    ]
    assert [(group["name"], group["hosts"]) for group in report["groups"]] == [("", 2), ("pair", 1)]
    assert [
        (own["host"], own["caused_waiting_ns"], own["calls_delayed"]) for own in report["by_rank"]
    ] == [(0, 0, 0), (0, MS, 1), (1, 18 * MS, 6), (1, 0, 0)]
    assert report["traffic"]["bytes_between_hosts"] == 8 * 400


def test_text(trace, two_hosts):
    lines = [" ".join(line.split()) for line in trace.run("report", two_hosts).stdout.splitlines()]
    assert "4 ranks on 2 hosts, 10 calls" in lines[0]
    assert "all_reduce 2 800 B 800 B 6.50 ms 69% the root group (ranks 0-3) on 2 hosts" in lines
    assert lines[lines.index("Who kept the others waiting") + 2] == "2 18.0 ms 95% 6 b"
    assert lines[-1] == "From rank to rank: 4.70 KiB, of which 3.12 KiB between hosts."


def test_a_part_of_the_time(trace, two_hosts):
    start = trace.calls(two_hosts)[0]["begin_ns"] / MS
    [row] = trace.report(two_hosts, "--from", start + 9, "--to", start + 15)["by_call"]
    assert (row["op"], row["calls"]) == ("all_reduce", 4)


def test_perfetto(trace, two_hosts):
    events = trace.report(two_hosts, form="perfetto")["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    own = [event for event in events if names[event["pid"]] == "rank 0 on a" and event["ph"] != "M"]
    start = own[0]["ts"]
    assert [
        (each["ph"], each["name"], round(each["ts"] - start), each.get("dur")) for each in own
    ] == [
        *[("X", "all_reduce", 0, 4000), ("X", "all_reduce", 10000, 4000)],
        *[("b", "all_gather", 20000, None), ("e", "all_gather", 22000, None)],
        ("X", "wait", 20000, 2000),
    ]
    assert own[0]["args"]["waited_for"] == 2
    assert own[2]["id2"] == own[3]["id2"]
    assert len({event["tid"] for event in events if "tid" in event}) == len(names) == 4


def test_traffic(trace, tmp_path):
    job = Job(3, dry=True)
    swapped = job.group(b"swapped", [2, 0])
    for each in job:
        each.call("broadcast", peer=1, count=1000)
        each.call("gather", peer=0, count=100)
        counts = [10 * each.rank + peer for peer in range(3)] + [
            10 * peer + each.rank for peer in range(3)
        ]
        each.call("all_to_all", flags=SEND_COUNTS | RECV_COUNTS, tail=counts)
    job[0].call("send", swapped, peer=2, count=10_000)
    job[2].call("recv", swapped, peer=0, count=10_000)
    job[1].call("get", peer=2, bytes_out=400_000, tail=[1, 0])
    elements = [[0, 1, 10_002], [1110, 0, 1012], [120, 100_021, 0]]
    assert matrix(trace.report(job.save(tmp_path))) == [[4 * n for n in row] for row in elements]


def test_a_large_job_has_several_ranks_in_a_cell(trace, tmp_path):
    job = Job(1, dry=True)
    job.size = 3000
    job[0].records, job[0].members = [], []
    job[0].join(1, b"", list(range(3000)))
    job[0].call("all_gather")
    report = trace.report(job.save(tmp_path))
    assert report["traffic"]["ranks_per_cell"] == 3
    assert report["traffic"]["rows"][0] == [[0, 1, 8], [1, 999, 12]]


def test_predictions_and_their_labels(trace, tmp_path):
    job = Job(4, dry=True)
    pairs = [job.group(b"pair", [0, 1]), job.group(b"pair", [2, 3])]
    for each in job:
        each.call("all_reduce", pairs[each.rank // 2], count=1024)
    measured = ("--profile", PROFILE)
    report = trace.report(job.save(tmp_path), *measured)
    assert "time all_reduce 2 ordinary 4096 488" in " ".join(PROFILE.read_text().split())
    assert (report["by_rank"][0]["predicted_ns"], report["predicted_beyond"]) == (488, [])
    assert "predicted_ns" not in trace.report(tmp_path)["by_rank"][0]

    for each in job:
        each.call("all_reduce", count=1024)
    assert trace.report(job.save(tmp_path), *measured)["predicted_beyond"] == ["ranks"]
    spread = (*measured, "--ranks-per-host", 2)
    assert "needs --latency" in trace.run("report", tmp_path, *spread, status=2).stderr
    network = (*spread, "--latency", 5, "--bandwidth", 1)
    assert trace.calls(tmp_path, *network)[1]["predicted_ns"] == 488 + 5000 + 4096
    assert "a model, beyond the measured hosts" in trace.run("report", tmp_path, *network).stdout


def test_a_prediction_does_not_depend_on_the_calls_before_it(trace, tmp_path):
    calls = [(name, 2**power) for name in ("all_reduce", "all_gather") for power in range(4, 12)]

    def predict(order):
        job = Job(2, dry=True)
        for each in job:
            for name, count in order:
                each.call(name, count=count)
        made = trace.calls(job.save(tmp_path), "--profile", PROFILE)
        return {(call["op"], call["count"]): call["predicted_ns"] for call in made[: len(order)]}

    assert predict(calls) == predict(calls[::-1])


def is_plain(text):
    return {c for c in text if unicodedata.category(c) in ("Cc", "Cf", "Zl")} <= {"\n"}


def test_hostile_names_stay_text(trace, tmp_path):
    hostile_job().save(tmp_path)
    for text in (
        trace.run("check", tmp_path, status=1).stdout,
        trace.run("report", tmp_path).stdout,
    ):
        assert is_plain(text)
        assert "\nNo problem found" not in text
        assert r'"\x1b]0;title\x07\x1b[2J\x0d\x0aNo problem found.\x7f"' in text
        assert "\\u009b31m \\u202egnp.exe \\u2028 gr\u00f6\u00dfe \u6a21\u578b \U0001f680" in text

    names = [name.decode(errors="backslashreplace") for name in HOSTILE_NAMES]
    outputs = {
        form: trace.run("report", tmp_path, "-f", form).stdout
        for form in ("json", "perfetto", "calls")
    }
    assert all(text.isascii() and is_plain(text) and "<" not in text for text in outputs.values())
    assert [group["name"] for group in json.loads(outputs["json"])["groups"][1:]] == names
    events = json.loads(outputs["perfetto"])["traceEvents"]
    assert [event["args"]["group"] for event in events[1:7]] == names
    assert [call["group"] for call in trace.calls(tmp_path)[:6]] == names


def test_hosts_are_told_apart_by_number_before_name(trace, tmp_path):
    job = Job(4)
    for each, name, number in zip(job, [b"a", b"b", b"a", b"a"], [1, 1, 2, 3], strict=True):
        each.host, each.host_number = name, number
    assert [each["host"] for each in trace.report(job.save(tmp_path))["by_rank"]] == [0, 0, 1, 2]
