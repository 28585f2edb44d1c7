"""One use of an operator, on its way to the library."""

import ctypes
from types import TracebackType

from torch import Tensor

from symcoll.dry import _library
from symcoll.dry._buffers import Buffers
from symcoll.dry._recorder import Group, Recorder
from symcoll.dry._records import Call
from symcoll.dry._types import reduction_of


class Request:
    """Use it in a `with`, which releases the buffers."""

    def __init__(self, recorder: Recorder, group: Group, buffers: Buffers, blocking: bool) -> None:
        self.rank = group.rank
        self.size = group.size
        self.tag_users = group.tag_users
        self.has_data = buffers.has_data
        self.blocking = blocking
        self.calls: list[Call] = []
        self.sender = ctypes.c_int(-1)
        self.opts = _library.Opts(source=ctypes.pointer(self.sender))
        self._recorder = recorder
        self._group = group
        self._buffers = buffers

    def __enter__(self) -> "Request":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._buffers.release()

    def without_data(self) -> "Request":
        """A request whose calls count as this one's, and move nothing."""
        request = Request(self._recorder, self._group, Buffers(), self.blocking)
        request.calls = self.calls
        return request

    def read(self, *tensors: Tensor) -> int | None:
        return self._buffers.read(*tensors) if tensors else None

    def written(self, *tensors: Tensor) -> int | None:
        return self._buffers.written(*tensors) if tensors else None

    def op(self, reduce_op: object) -> int:
        """PREMUL_SUM's factor goes into `opts`."""
        name, factor = reduction_of(reduce_op)
        if name == "premul_sum":
            if factor is None and self.has_data:
                raise RuntimeError(
                    "symcoll: this release of PyTorch does not show PREMUL_SUM's factor, so a "
                    "dry run takes that operator on meta and fake tensors only"
                )
            self.opts.multiplier = factor or 0
            self.opts.flags |= _library.ZERO_MULTIPLIER
        return _library.op_named(name)

    def make(self, function: str, *arguments: object) -> None:
        """Calls symcoll_FUNCTION(group, *arguments, opts)."""
        call = self._recorder.make(self._group, function, arguments, self.opts, self.blocking)
        self.calls.append(call)
        self._buffers.write_back()
