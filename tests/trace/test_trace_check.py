"""The check's reasoning, on made-up traces."""

import random

import pytest
from made_up import (
    ANY_SOURCE,
    ASYNCHRONOUS,
    BOUNDED,
    CARRIED,
    OPEN,
    OTHER_TAGS,
    RECV_COUNTS,
    SAMPLE,
    SEND_COUNTS,
    TIMEOUT,
    Job,
)

LARGE = 4097  # elements: more than a send buffers


def kinds(findings):
    return [kind for kind, _ in findings]


def test_the_stored_sample_of_format_1(trace):
    assert trace.check(SAMPLE) | {"duration_ns": 0, "job": ""} == {
        **{"format": 1, "job": "", "dry": False, "size": 3, "calls": 57, "duration_ns": 0},
        **{"hosts": ["vm"], "notes": [], "finding_count": 0, "findings": []},
    }
    calls = [call for call in trace.calls(SAMPLE) if call["rank"] == 1]
    assert [(call["op"], call["bytes_in"], call["bytes_out"]) for call in calls[2:11]] == [
        *[("all_reduce", 384, 384), ("broadcast", 20, 20), ("gather_v", 8, 24)],
        *[("scatter_v", 0, 8), ("all_to_all_v", 132, 132), ("all_to_all_dynamic", 132, 4004)],
        *[("all_reduce_coalesced", 32, 32), ("send", 262144, 0), ("recv", 0, 262144)],
    ]


@pytest.mark.parametrize(
    ("name", "usual", "odd", "phrase"),
    [
        ("all_reduce", {}, {"name": "all_gather"}, "rank 2 called all_gather of 1 x f32"),
        ("all_reduce", {}, {"type": 11}, "rank 2 called all_reduce of 1 x bf16, sum"),
        ("all_reduce", {}, {"op": 5}, "rank 2 called all_reduce of 1 x f32, max"),
        ("all_reduce", {}, {"device": 0}, "in CUDA memory"),
        ("all_reduce", {"tag": 1}, {"tag": 2}, "shapes have digest 2"),
        ("broadcast", {"peer": 0}, {"peer": 3}, "with rank 3 as root"),
        (
            "all_gather",
            {"flags": RECV_COUNTS, "tail": [1, 2, 3, 4]},
            {"tail": [1, 2, 4, 3]},
            "4, 3]",
        ),
        ("all_reduce_coalesced", {"tail": [5 << 6 | 12]}, {"tail": [5 << 6 | 5]}, "[5 x i32]"),
        (
            "all_to_all",
            {"flags": SEND_COUNTS | RECV_COUNTS, "tail": [7] * 8},
            {"tail": [7, 9, 7, 7] + [7] * 4},
            "rank 2 sends 9 elements to rank 1, which expects 7",
        ),
    ],
)
def test_only_the_first_disagreement_is_reported(trace, tmp_path, name, usual, odd, phrase):
    job = Job(4, dry=True)
    for each in job:
        each.call(name, **usual)
        each.call(**{"name": name} | usual | (odd if each.rank == 2 else {}))
        for _ in range(each.rank):
            each.call("all_reduce", count=each.rank)
    [(kind, text)] = trace.findings(job.save(tmp_path))
    assert kind == "mismatch"
    assert "call #2" in text
    assert phrase in text


def test_a_type_and_a_count_that_both_differ_do_not_cancel_out(trace, tmp_path):
    job = Job(2, dry=True)
    others = [(12 ^ mask, 4 ^ mask) for mask in (1, 2, 3)] + [(11, 5), (13, 3)]
    for tag, (other_type, count) in enumerate(others):
        job[0].call("send", peer=1, tag=tag, type=12, count=4)
        job[1].call("recv", peer=0, tag=tag, type=other_type, count=count)
    assert kinds(trace.findings(job.save(tmp_path))) == ["mismatch"] * len(others)


def test_a_rank_is_not_said_to_have_made_the_call_of_another(trace, tmp_path):
    job = Job(2, dry=True)
    other = job.group(b"other", [0, 1])
    job[0].call("barrier")
    job[1].call("all_reduce")
    job[0].call("barrier", other)
    assert "rank 1 ended after call #1" in trace.findings(job.save(tmp_path))[-1][1]


def test_members_in_another_order(trace, tmp_path):
    job = Job(2)
    for each in job:
        each.join(2, b"pair", [each.rank, 1 - each.rank])
        each.call("group_create", 2, **OPEN)
    [(kind, text)] = trace.findings(job.save(tmp_path))
    assert kind == "mismatch"
    assert "rank 1 is in group_create with the order 1, 0" in text


def test_a_creation_that_was_tried_again_is_no_deadlock(trace, tmp_path):
    job = Job(2)
    job[0].call("group_create", status=TIMEOUT)
    for each in job:
        each.call("group_create")
    assert trace.findings(job.save(tmp_path)) == []


def test_the_cause_comes_before_those_it_holds_up(trace, tmp_path):
    job = Job(16)
    columns = [job.group(b"column", range(first, 16, 4)) for first in range(4)]
    for each in job:
        each.source(1, b"train.py:12")
        each.call("barrier")
        if each.rank != 9:
            each.call(
                "all_reduce", columns[each.rank % 4], source=1, **OPEN if each.rank % 4 == 1 else {}
            )
        if each.rank % 4 != 1:
            each.call("all_gather", **OPEN)
    job[9].flags = 0
    verdict = trace.check(job.save(tmp_path))
    assert verdict["notes"] == ["killed, or still running: rank 9"]
    first, second = verdict["findings"]
    assert {first["headline"], second["headline"]} == {
        'rank 9 never came to all_reduce #1 on "column" (ranks 1-13 by 4)',
        "ranks 1-13 by 4 never came to all_gather #2 on the root group (ranks 0-15)",
    }
    assert first["ranks"] == [1, 5, 9, 13]
    assert first["details"] == [
        "ranks 1, 5, 13 are in all_reduce of 1 x f32, sum, at train.py:12",
        "rank 9 has made no call since barrier #1 on the root group (ranks 0-15)",
    ]
    assert 'ranks 1, 5, 13 wait in all_reduce #1 on "column" (ranks 1-13 by 4)' in second["details"]


def test_a_chain_of_waits_has_one_cause(trace, tmp_path):
    job = Job(14)
    for each in job[:-1]:
        each.call("recv", peer=each.rank + 1, **OPEN)
    verdict = trace.check(job.save(tmp_path), "--findings=3")
    assert [found["kind"] for found in verdict["findings"]] == ["unmatched receive"] + [
        "held up"
    ] * 2
    assert verdict["findings"][0]["ranks"] == [12, 13]
    assert verdict["finding_count"] == 13
    assert "13 problems found; --findings" in trace.run("check", tmp_path, status=1).stdout


def test_a_long_ring_is_one_deadlock_with_a_short_text(trace, tmp_path):
    job = Job(100)
    for each in job:
        each.call("recv", peer=(each.rank + 1) % 100, **OPEN)
    [found] = trace.check(job.save(tmp_path))["findings"]
    assert (found["kind"], found["ranks"]) == ("deadlock", list(range(100)))
    assert found["details"][-1] == "... and 92 more"


def test_a_thread_that_waits_in_the_background_is_no_deadlock(trace, tmp_path):
    job = Job(2)
    for each in job:
        each.call("barrier")
    job[0].call("barrier", **OPEN)
    job[1].call("recv", peer=0, thread=2, **OPEN)
    assert "deadlock" not in kinds(trace.findings(job.save(tmp_path)))


@pytest.mark.parametrize(
    ("dry", "wait", "deadlocks"),
    [
        (True, {}, True),
        (True, {"flags": BOUNDED}, False),
        (False, {"flags": BOUNDED, **OPEN}, True),
    ],
)
def test_waits_with_a_time_limit(trace, tmp_path, dry, wait, deadlocks):
    job = Job(2, dry)
    for each in job:
        peer = 1 - each.rank
        each.wait(each.call("recv", peer=peer, flags=ASYNCHRONOUS, **{} if dry else OPEN), **wait)
        if dry:
            each.call("send", peer=peer)
    assert kinds(trace.findings(job.save(tmp_path))) == ["deadlock"] * deadlocks


@pytest.mark.parametrize(
    ("receives", "expected"), [(1, ["unmatched send"]), (2, []), (3, ["unmatched receive"])]
)
def test_a_dry_run_counts_receives_from_anyone(trace, tmp_path, receives, expected):
    job = Job(3, dry=True)
    for each in job[1:]:
        each.call("send", peer=0, count=LARGE)
    for _ in range(receives):
        job[0].call("recv", peer=1, count=LARGE, flags=ANY_SOURCE)
    assert kinds(trace.findings(job.save(tmp_path))) == expected


def test_windows(trace, tmp_path):
    job = Job(4)
    window = {"tail": [77, 0], "tag": 3}
    job[0].call("put_signal", peer=3, **window)  # which a kernel may have taken
    job[0].call("window_barrier", sequence=1, **window, **OPEN)
    job[1].call("wait_signal", peer=0, **window, **OPEN)
    job[2].call("wait_until", **window, **OPEN)
    findings = trace.findings(job.save(tmp_path))
    assert kinds(findings) == ["deadlock", "never arrived", "unfinished"]
    assert "window_barrier #1 with channel 3" in findings[0][1]
    assert "signal #1 from rank 0 to rank 1 with channel 3" in findings[0][1]
    assert findings[2][1].startswith("wait_until on the root group (ranks 0-3) has not ended")


def test_a_call_that_all_began(trace, tmp_path):
    job = Job(2)
    job[0].call("all_reduce")
    job[1].call("all_reduce", **OPEN)
    [(kind, text)] = trace.findings(job.save(tmp_path))
    assert kind == "unfinished"
    assert "rank 1 is in all_reduce" in text


@pytest.mark.parametrize(("flags", "expected"), [(0, ["unmatched send"]), (OTHER_TAGS, [])])
def test_tallies_stand_in_for_overwritten_messages(trace, tmp_path, flags, expected):
    job = Job(2, flags=CARRIED)
    job[1].lap = 2
    job[1].tally(-1)
    job[1].tally(0, received=2, flags=flags)
    for _ in range(3):
        job[0].call("send", peer=1)
    assert kinds(trace.findings(job.save(tmp_path))) == expected


def random_programs(dice, size, groups):
    """Every call has its peers' calls, but some ranks make two in the other order."""
    programs = [[] for _ in range(size)]
    for tag in range(12):
        if dice.random() < 0.6:
            group = dice.choice(list(groups))
            for member in groups[group]:
                programs[member].append(("barrier", {"group": group}))
        else:
            sender, receiver = dice.sample(range(size), 2)
            fields = {"tag": tag, "count": dice.choice([1, LARGE])}
            programs[sender].append(("send", fields | {"peer": receiver}))
            programs[receiver].append(("recv", fields | {"peer": sender}))
    for program in dice.sample(programs, 2):
        at = dice.randrange(max(1, len(program) - 1))
        program[at : at + 2] = program[at : at + 2][::-1]
    return programs


def stuck_ranks(steps, groups):
    """Runs (begin or wait, meeting) steps in turns, until no rank moves."""
    arrived, places = {}, [0] * len(steps)
    moved = True
    while moved:
        moved = False
        for rank, own in enumerate(steps):
            while places[rank] < len(own):
                what, meeting = own[places[rank]]
                if what == "begin":
                    arrived[meeting] = arrived.get(meeting, 0) + 1
                elif arrived[meeting] < (len(groups[meeting[0]]) if meeting[0] else 2):
                    break
                places[rank] += 1
                moved = True
    return {rank for rank, own in enumerate(steps) if places[rank] < len(own)}


def record(dice, rank, program):
    """Some calls are asynchronous, and are waited for after the next one."""
    steps, counts, pending = [], {}, []
    for name, fields in program:
        group = fields.get("group")
        counts[group] = counts.get(group, 0) + 1
        meeting = (group, counts[group] if group else fields["tag"])
        waits = [] if name == "send" and fields["count"] == 1 else [("wait", meeting)]
        later = dice.random() < 0.3
        call = rank.call(name, **fields, flags=ASYNCHRONOUS * later)
        steps += [("begin", meeting)] + waits * (not later)
        for earlier, its_waits in pending:
            rank.wait(earlier)
            steps += its_waits
        pending = [(call, waits)] * later
    return steps


def test_random_programs_deadlock_exactly_when_a_simulation_does(trace, tmp_path):
    deadlocks = 0
    for seed in range(100):
        dice = random.Random(seed)
        job = Job(dice.randint(2, 6), dry=True)
        lists = [dice.sample(range(len(job)), dice.randint(2, len(job))) for _ in range(3)]
        groups = {job.group(b"g", members): members for members in lists}
        programs = random_programs(dice, len(job), groups)
        stuck = stuck_ranks([record(dice, each, programs[each.rank]) for each in job], groups)
        findings = trace.check(job.save(tmp_path / str(seed)))["findings"]
        assert {found["kind"] for found in findings} == ({"deadlock"} if stuck else set()), seed
        assert all(set(found["ranks"]) <= stuck for found in findings), seed
        deadlocks += bool(stuck)
    assert 20 < deadlocks < 80
