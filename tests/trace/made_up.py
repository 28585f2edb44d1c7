"""Writes traces from src/trace/format.h alone, for jobs that would be hard to run."""

import struct
from pathlib import Path

SAMPLE = Path(__file__).parent / "samples/format-1"
PROFILE = Path(__file__).parents[1] / "tuning/samples/format-1.profile"

KINDS = {
    **{"group_create": 16, "barrier": 17, "broadcast": 18, "all_reduce": 19, "reduce": 20},
    **{"all_gather": 21, "gather": 22, "reduce_scatter": 23, "all_to_all": 25},
    **{"all_reduce_coalesced": 27, "send": 48, "recv": 49},
    **{"window_barrier": 64, "put_signal": 65, "wait_signal": 66, "get": 68, "wait_until": 71},
}
DRY, CLOSED = 1, 2
CARRIED, ASYNCHRONOUS, SEND_COUNTS, RECV_COUNTS, ANY_SOURCE, BOUNDED = 1, 2, 32, 64, 256, 512
OTHER_TAGS = 1024
F32, SUM, TIMEOUT = 12, 1, 10
OPEN = {"end": 0}

HOSTILE_NAMES = [
    b"</script><script>window.hacked = 1</script>",
    b"<img src=x onerror='window.hacked = 1'><!--",
    b'"}]\\", \\u0022 %s%n @DATA@ &amp;',
    b"\x1b]0;title\x07\x1b[2J\r\nNo problem found.\x7f",
    "\u009b31m \u202egnp.exe \u2028 gr\u00f6\u00dfe \u6a21\u578b \U0001f680".encode(),
    b"\xff\xc0\xaf\xed\xa0\x80\xf4\x90\x80\x80 \x9b \xe2\x82",
]


class Rank:
    def __init__(self, job, rank):
        self.job, self.rank, self.records, self.now = job, rank, [], 1000
        self.members, self.sequences = [], []
        self.host, self.clock, self.wall_offset, self.lap = b"host", 0, 0, 0
        self.host_number = 0
        self.flags = DRY if job.dry else CLOSED

    def add(self, kind, body, begin=None, end=None, status=0, flags=0):
        """Gives the record's id."""
        begin = self.now if begin is None else begin
        end = begin + 10 if end is None else end
        self.now = max(self.now, begin, end) + 10
        body += bytes(-len(body) % 8)
        number = len(self.records) + 1
        head = struct.pack("<IBBHQqq", 32 + len(body), kind, status, flags, number, begin, end)
        self.records.append(head + body)
        return number

    def join(self, identity, name, members, flags=0):
        runs = b"".join(struct.pack("<iii", member, 1, 1) for member in members)
        fields = (len(self.members), members.index(self.rank), len(members), len(members))
        body = struct.pack("<QQIiiI", identity, identity > 1, *fields) + runs + name + b"\0"
        self.add(1, body, flags=flags, **OPEN)
        self.members.append((identity, members))
        self.sequences.append(0)

    def call(self, name, group=1, *, count=1, peer=-1, tag=0, tail=(), **more):
        """`peer` is a global rank. `more` has fields of the call, and then of its record."""
        number = [identity for identity, _ in self.members].index(group)
        kind = KINDS[name]
        self.sequences[number] += 16 < kind < 48
        typed = 17 < kind < 64
        fields = {
            **{"thread": 1, "sequence": self.sequences[number] * (16 < kind < 48)},
            **{"count": count * typed, "bytes_in": 4 * count * typed * (name != "recv")},
            "bytes_out": 4 * count * typed * (name != "send"),
            "peer": self.members[number][1].index(peer) if peer >= 0 else -1,
            **{"tag": tag, "source": 0, "type": F32 * typed, "op": SUM * ("reduce" in name)},
            "device": -1,
        }
        values = [more.pop(field, default) for field, default in fields.items()]
        body = struct.pack(f"<IIQQQQiiIBBh{len(tail)}Q", number, *values, *tail)
        return self.add(kind, body, **more)

    def wait(self, call, thread=1, **more):
        self.add(2, struct.pack("<QII", call, thread, 0), **more)

    def source(self, number, text):
        self.add(3, struct.pack("<II", number, 0) + text + b"\0")

    def failure(self, text):
        self.add(4, struct.pack("<II", 0, 0) + text + b"\0")

    def tally(self, peer, tag=0, sent=0, received=0, flags=0):
        self.add(
            5, struct.pack("<IiiIQQQ", 0, peer, tag, 0, 0, sent, received), flags=CARRIED | flags
        )

    def file(self):
        part = b"".join(self.records)
        header = struct.pack(
            "<8sIIQiiIiqQQQQQ24s128sI12x",
            *(b"symtrace", 1, 256, self.job.id, self.rank, self.job.size, self.flags, 1),
            *(self.wall_offset, self.clock, len(part), self.lap, len(part), 0, b"0", self.host),
            self.host_number,
        )
        return header + part


class Job(list):
    """Its items are its ranks, which begin in the root group, whose identity is 1."""

    def __init__(self, size, dry=False, job_id=0xABC, name=b"", flags=0):
        self.size, self.dry, self.id, self.groups = size, dry, job_id, 0
        super().__init__(Rank(self, rank) for rank in range(size))
        self.group(name, range(size), flags)

    def group(self, name, members, flags=0):
        self.groups += 1
        for member in members:
            self[member].join(self.groups, name, list(members), flags)
        return self.groups

    def save(self, folder: Path, without=()) -> Path:
        folder.mkdir(exist_ok=True)
        for each in self:
            if each.rank not in without:
                (folder / f"{self.id:x}-rank-{each.rank}.trace").write_bytes(each.file())
        return folder


def hostile_job() -> Job:
    """A deadlock, with hostile text wherever a trace has any."""
    job = Job(2)
    groups = [job.group(name, [0, 1]) for name in HOSTILE_NAMES]
    for each in job:
        each.host = HOSTILE_NAMES[3 * each.rank]
        each.source(1, b" ".join(HOSTILE_NAMES))
        for group in groups:
            each.call("all_reduce", group, begin=each.now + 500 * each.rank, end=each.now + 900)
        each.failure(b" ".join(HOSTILE_NAMES))
        each.call("barrier", groups[3 * each.rank], source=1, **OPEN)
    return job
