"""A family of dry groups in the library, and the calls made on it."""

import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field

from symcoll.dry import _library
from symcoll.dry._records import Call, Wait, current_source
from symcoll.dry._types import DTYPE_OF

_MAX_NAME = 255  # SYMCOLL_MAX_NAME


@dataclass(frozen=True, eq=False)
class Group:
    handle: ctypes.c_void_p
    name: str
    desc: str
    rank: int
    ranks: Sequence[int]  # each member's rank in the job
    tag_users: dict[int, str] = field(default_factory=dict)  # of tags that cannot be shared

    @property
    def size(self) -> int:
        return len(self.ranks)


def _label(name: str) -> bytes:
    return os.fsencode(name)[:_MAX_NAME]


def _destroy(handles: list[ctypes.c_void_p], pending: dict[int, ctypes.c_void_p]) -> None:
    while pending:
        _library.call("detach", pending.popitem()[1])
    while handles:
        _library.call("group_destroy", handles.pop())


class Recorder:
    """The groups last as long as this does, so a trace can be saved at any time."""

    def __init__(self, name: str, desc: str, rank: int, size: int) -> None:
        self.calls: list[Call] = []
        self.waits: list[Wait] = []
        self.group_of_call: dict[int, Group] = {}
        self._lock = threading.RLock()
        self._pending: dict[int, ctypes.c_void_p] = {}
        handle = ctypes.c_void_p()
        opts = _library.DryOpts(rank=rank, size=size, name=_label(name))
        _library.call("dry_create", ctypes.byref(opts), ctypes.byref(handle))
        self.world = Group(handle, name, desc, rank, range(size))
        self._handles = [handle]
        weakref.finalize(self, _destroy, self._handles, self._pending)

    def subgroup(self, name: str, desc: str, ranks: list[int]) -> Group:
        handle = ctypes.c_void_p()
        members = (ctypes.c_int * len(ranks))(*ranks)
        opts = ctypes.byref(_library.GroupOpts(name=_label(name)))
        with self._lock:
            self._note_source()
            _library.call(
                "group_include", self.world.handle, members, len(ranks), opts, ctypes.byref(handle)
            )
            self._handles.append(handle)
        return Group(handle, name, desc, ranks.index(self.world.rank), ranks)

    def make(
        self,
        group: Group,
        function: str,
        arguments: Sequence[object],
        opts: _library.Opts,
        blocking: bool,
    ) -> Call:
        """Calls symcoll_FUNCTION(group, *arguments, opts)."""
        work = ctypes.c_void_p()
        opts.work = None if blocking else ctypes.pointer(work)
        info = _library.CallInfo()
        with self._lock:
            source = self._note_source()
            _library.call(function, group.handle, *arguments, ctypes.byref(opts))
            _library.call("dry_call", group.handle, len(self.calls), ctypes.byref(info))
            call = _record_of(info, group, source)
            self.calls.append(call)
            self.group_of_call[call.id] = group
            if blocking:
                self.waits.append(Wait(call.id, len(self.calls), source))
            else:
                self._pending[call.id] = work
        return call

    def wait(self, call: Call) -> None:
        with self._lock:
            if work := self._pending.pop(call.id, None):
                self.waits.append(Wait(call.id, len(self.calls), self._note_source()))
                _library.call("wait", work)

    def close(self) -> None:
        """Later waits are no part of the run."""
        with self._lock:
            _destroy([], self._pending)

    def save(self, directory: str | os.PathLike[str]) -> None:
        with self._lock:
            _library.call("dry_save", self.world.handle, _library.path(directory))

    def _note_source(self) -> str:
        source = current_source()
        _library.call("dry_set_source", self.world.handle, os.fsencode(source) or None)
        return source


def _record_of(info: _library.CallInfo, group: Group, source: str) -> Call:
    return Call(
        id=info.id,
        # Whether counts are passed is the backend's choice, and all_to_all always has them.
        op=info.name.decode().removesuffix("_v"),
        group_name=group.name,
        group_desc=group.desc,
        group_size=info.group_size,
        dtype=DTYPE_OF.get(info.type),
        reduce_op=_library.op_name(info.op),
        peer=info.peer if info.peer >= 0 else None,
        bytes_in=info.bytes_in,
        bytes_out=info.bytes_out,
        source=source,
    )
