"""The time of recorded calls, by the library's cost model."""

import ctypes
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from symcoll.dry import _library
from symcoll.dry._recorder import Group
from symcoll.dry._records import Call
from symcoll.dry._types import TYPE_OF

_BEYOND = {1: "ranks", 2: "hosts", 4: "sizes"}  # SYMCOLL_BEYOND_*


@dataclass(frozen=True)
class Prediction:
    """Both mappings are by `Call.id`. `beyond` says in what a call lies outside the profile's
    measurements, and so rests on the model alone: any of "ranks", "hosts" and "sizes"."""

    seconds: Mapping[int, float]
    beyond: Mapping[int, frozenset[str]]

    @property
    def total_seconds(self) -> float:
        """With no overlap among the calls."""
        return sum(self.seconds.values())


@dataclass(frozen=True)
class Machine:
    profile: str | os.PathLike[str] | None
    ranks_per_host: int
    latency: float
    bandwidth: float

    def hosts(self, ranks: Sequence[int]) -> int:
        return len({rank // self.ranks_per_host for rank in ranks})


def predict(calls: Sequence[Call], groups: Mapping[int, Group], machine: Machine) -> Prediction:
    hosts_of = functools.cache(lambda group: machine.hosts(group.ranks))
    estimate = functools.cache(functools.partial(_estimate, machine))
    seconds, beyond = {}, {}
    for call in calls:
        group = groups[call.id]
        ranks, hosts = group.size, hosts_of(group)
        if call.op in ("send", "recv"):
            ranks = 2
            ends = (
                group.ranks
                if call.peer is None
                else [group.ranks[group.rank], group.ranks[call.peer]]
            )
            hosts = min(machine.hosts(ends), 2)
        seconds[call.id], beyond[call.id] = estimate(call, ranks, hosts, group.rank == call.peer)
    return Prediction(seconds, beyond)


def _estimate(
    machine: Machine, call: Call, ranks: int, hosts: int, is_root: bool
) -> tuple[float, frozenset[str]]:
    size = max(call.bytes_in, call.bytes_out)
    if call.op == "all_to_all_dynamic":  # whose output is only a capacity
        size = call.bytes_in
    if call.op in ("gather", "scatter") and not is_root:
        size *= ranks
    opts = _library.PredictOpts(
        profile=None if machine.profile is None else _library.path(machine.profile),
        hosts=hosts,
        type=TYPE_OF[call.dtype] if call.dtype else 0,
        latency=machine.latency,
        bandwidth=machine.bandwidth,
    )
    result = _library.Estimate()
    _library.call(
        "predict", call.op.encode(), ranks, size, ctypes.byref(opts), ctypes.byref(result)
    )
    return result.seconds, frozenset(name for bit, name in _BEYOND.items() if result.basis & bit)
