"""The `c10d` operators, as the calls that adapter/backend.hpp makes for them.

Each function takes the operator's arguments by the names in its schema.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from symcoll.dry import _library
from symcoll.dry._arguments import (
    check_dtype,
    check_length,
    check_parts,
    counts_of_list,
    counts_of_rows,
    only,
    refusal,
)
from symcoll.dry._library import Item, counts
from symcoll.dry._request import Request
from symcoll.dry._types import TYPE_OF, bytes_of, elements_to_move, elements_to_reduce, reduction_of

Tensors = Sequence[Tensor]

_SPARSE_DESCRIPTION = 256  # bytes
_SPARSE_TAG = -(2**31)

# ---- Reductions --------------------------------------------------------------------------------


def all_reduce(request: Request, tensors: Tensors, reduce_op: object) -> None:
    tensor = only("all_reduce", tensors)
    if tensor.is_sparse:
        _all_reduce_sparse(request, tensor, reduction_of(reduce_op).name)
        return
    data = request.written(tensor)
    request.make("all_reduce", data, data, *elements_to_reduce(tensor), request.op(reduce_op))


def _all_reduce_sparse(request: Request, tensor: Tensor, op: str) -> None:
    """Ranks gather a description, then send each other indices and values: adapter/sparse.hpp."""
    if op not in ("sum", "avg"):
        raise refusal("all_reduce", "sparse tensors take SUM or AVG only")
    _claim_tag(request, _SPARSE_TAG, "sparse")
    own = tensor.detach().coalesce() if request.has_data else tensor
    descriptions = torch.empty(request.size, _SPARSE_DESCRIPTION, dtype=torch.uint8, device="meta")
    request.blocking = False
    with request.without_data() as sized:
        all_gather_single(sized, descriptions, descriptions[0])
        for part in own._indices(), own._values():
            buffer = sized.written(part), bytes_of(part), TYPE_OF[torch.uint8]
            for peer in (peer for peer in range(request.size) if peer != request.rank):
                sized.make("send", *buffer, peer, _SPARSE_TAG)
                sized.make("recv", *buffer, peer, _SPARSE_TAG)
    if request.has_data:
        with torch.no_grad():
            tensor.copy_(own * (request.size if op == "sum" else 1))


def all_reduce_coalesced(request: Request, tensors: Tensors, reduce_op: object) -> None:
    places = [request.written(tensor) for tensor in tensors]
    items = [
        Item(data, data, *elements_to_reduce(tensor))
        for data, tensor in zip(places, tensors, strict=True)
    ]
    request.make("all_reduce_coalesced", _library.items(items), len(items), request.op(reduce_op))


def reduce(request: Request, tensors: Tensors, reduce_op: object, root_rank: int) -> None:
    tensor = only("reduce", tensors)
    out = request.written(tensor) if request.rank == root_rank else None
    each = elements_to_reduce(tensor)
    data = out or request.read(tensor)
    request.make("reduce", data, out, *each, request.op(reduce_op), root_rank)


def reduce_scatter(
    request: Request, output_tensors: Tensors, input_tensors: Sequence[Tensors], reduce_op: object
) -> None:
    name = "reduce_scatter"
    output, inputs = only(name, output_tensors), only(name, input_tensors)
    part = elements_to_reduce(output)
    each = counts_of_list(name, inputs, output, request.size)
    check_parts(name, inputs[request.rank], output, 1)
    buffers = request.read(*inputs), request.written(output)
    if len(set(each)) == 1:
        request.make(name, *buffers, *part, request.op(reduce_op))
    else:
        request.make("reduce_scatter_v", *buffers, counts(each), part.type, request.op(reduce_op))


def reduce_scatter_each(
    request: Request, outputs: Tensors, inputs: Tensors, reduce_op: object
) -> None:
    name = "reduce_scatter_tensor"
    check_length(name, "outputs, one for each input", outputs, len(inputs))
    items = []
    for whole, part in zip(inputs, outputs, strict=True):
        check_parts(name, whole, part, request.size)
        items.append(Item(request.read(whole), request.written(part), *elements_to_reduce(part)))
    _make_each(request, "reduce_scatter", items, request.op(reduce_op))


def reduce_scatter_single(
    request: Request, output_tensor: Tensor, input_tensor: Tensor, reduce_op: object
) -> None:
    reduce_scatter_each(request, [output_tensor], [input_tensor], reduce_op)


def _make_each(request: Request, function: str, items: list[Item], *op: int) -> None:
    """The functional collectives pass a list even for one tensor, which gets the plain call."""
    if len(items) == 1:
        item = items[0]
        request.make(function, item.input, item.output, item.count, item.type, *op)
    else:
        request.make(f"{function}_coalesced", _library.items(items), len(items), *op)


# ---- Moving data -------------------------------------------------------------------------------


def broadcast(request: Request, tensors: Tensors, root_rank: int) -> None:
    tensor = only("broadcast", tensors)
    data = request.read(tensor) if request.rank == root_rank else request.written(tensor)
    request.make("broadcast", data, *elements_to_move(tensor), root_rank)


def all_gather(request: Request, output_tensors: Sequence[Tensors], input_tensors: Tensors) -> None:
    name = "all_gather"
    tensor, outputs = only(name, input_tensors), only(name, output_tensors)
    part = elements_to_move(tensor)
    each = counts_of_list(name, outputs, tensor, request.size)
    check_parts(name, outputs[request.rank], tensor, 1)
    buffers = request.read(tensor), request.written(*outputs)
    if len(set(each)) == 1:
        request.make(name, *buffers, *part)
    else:
        request.make("all_gather_v", *buffers, counts(each), part.type)


def all_gather_each(request: Request, outputs: Tensors, inputs: Tensors) -> None:
    name = "all_gather_into_tensor"
    check_length(name, "outputs, one for each input", outputs, len(inputs))
    items = []
    for part, whole in zip(inputs, outputs, strict=True):
        check_parts(name, whole, part, request.size)
        items.append(Item(request.read(part), request.written(whole), *elements_to_move(part)))
    _make_each(request, "all_gather", items)


def all_gather_single(request: Request, output_tensor: Tensor, input_tensor: Tensor) -> None:
    all_gather_each(request, [output_tensor], [input_tensor])


def all_gather_coalesced(
    request: Request, output_lists: Sequence[Tensors], input_list: Tensors
) -> None:
    """`output_lists[r][i]` gets input i of rank r."""
    name = "all_gather_coalesced"
    check_length(name, "output lists, one for each rank", output_lists, request.size)
    for outputs in output_lists:
        check_length(name, "outputs in each list", outputs, len(input_list))
    items = []
    for part, *outputs in zip(input_list, *output_lists, strict=True):
        _check_even_list(request, name, outputs, part)
        items.append(Item(request.read(part), request.written(*outputs), *elements_to_move(part)))
    request.make(name, _library.items(items), len(items))


def gather(
    request: Request, output_tensors: Sequence[Tensors], input_tensors: Tensors, root_rank: int
) -> None:
    part = only("gather", input_tensors)
    outputs = _list_of_root(request, "gather", output_tensors, part, root_rank)
    buffers = request.read(part), request.written(*outputs)
    request.make("gather", *buffers, *elements_to_move(part), root_rank)


def gather_single(
    request: Request, output_tensor: Tensor, input_tensor: Tensor, root_rank: int
) -> None:
    out = None
    if request.rank == root_rank:
        check_parts("gather", output_tensor, input_tensor, request.size)
        out = request.written(output_tensor)
    part = elements_to_move(input_tensor)
    request.make("gather", request.read(input_tensor), out, *part, root_rank)


def scatter(
    request: Request, output_tensors: Tensors, input_tensors: Sequence[Tensors], root_rank: int
) -> None:
    part = only("scatter", output_tensors)
    inputs = _list_of_root(request, "scatter", input_tensors, part, root_rank)
    buffers = request.read(*inputs), request.written(part)
    request.make("scatter", *buffers, *elements_to_move(part), root_rank)


def _list_of_root(
    request: Request, name: str, lists: Sequence[Tensors], part: Tensor, root: int
) -> Tensors:
    if request.rank != root:
        return []
    tensors = only(name, lists)
    _check_even_list(request, name, tensors, part)
    return tensors


def _check_even_list(request: Request, name: str, tensors: Tensors, part: Tensor) -> None:
    check_length(name, "tensors, one for each rank", tensors, request.size)
    for tensor in tensors:
        check_parts(name, tensor, part, 1)


def all_to_all_single(
    request: Request,
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int],
    input_split_sizes: Sequence[int],
) -> None:
    name = "all_to_all_single"
    check_dtype(name, output, input)
    sent = counts(counts_of_rows(name, "input", input, input_split_sizes, request.size))
    received = counts(counts_of_rows(name, "output", output, output_split_sizes, request.size))
    buffers = request.read(input), request.written(output)
    request.make("all_to_all_v", *buffers, sent, received, elements_to_move(input).type)


def all_to_all(request: Request, output_tensors: Tensors, input_tensors: Tensors) -> None:
    name = "all_to_all"
    check_length(name, "inputs, one for each rank", input_tensors, request.size)
    first = input_tensors[0]
    sent = counts(counts_of_list(name, input_tensors, first, request.size))
    received = counts(counts_of_list(name, output_tensors, first, request.size))
    buffers = request.read(*input_tensors), request.written(*output_tensors)
    request.make("all_to_all_v", *buffers, sent, received, elements_to_move(first).type)


def barrier(request: Request) -> None:
    request.make("barrier")


def monitored_barrier(request: Request) -> None:
    request.blocking = True
    barrier(request)


# ---- Messages ----------------------------------------------------------------------------------


def send(request: Request, tensors: Tensors, dst: int, tag: int) -> None:
    tensor = only("send", tensors)
    _claim_tag(request, tag, "program")
    request.make("send", request.read(tensor), *elements_to_move(tensor), dst, tag)


def recv(request: Request, tensors: Tensors, src: int, tag: int) -> None:
    if src < 0:
        raise refusal("recv", f"the source is {src}, which is not a rank")
    _receive(request, tensors, src, tag)


def recv_any_source(request: Request, tensors: Tensors, tag: int) -> None:
    _receive(request, tensors, _library.ANY_SOURCE, tag)


def _receive(request: Request, tensors: Tensors, peer: int, tag: int) -> None:
    tensor = only("recv", tensors)
    _claim_tag(request, tag, "program")
    request.make("recv", request.written(tensor), *elements_to_move(tensor), peer, tag)


def _claim_tag(request: Request, tag: int, user: str) -> None:
    """Sparse calls and the program could take each other's messages."""
    if tag == _SPARSE_TAG and request.tag_users.setdefault(tag, user) != user:
        raise RuntimeError(
            f"symcoll: a group cannot take both sparse tensors and messages with tag {tag}; "
            "use another tag"
        )


OPERATORS: dict[str, Callable[..., None]] = {
    "c10d::_allgather_base_": all_gather_single,
    "c10d::_reduce_scatter_base_": reduce_scatter_single,
    "c10d::allgather_": all_gather,
    "c10d::allgather_coalesced_": all_gather_coalesced,
    "c10d::allgather_into_tensor_coalesced_": all_gather_each,
    "c10d::allreduce_": all_reduce,
    "c10d::allreduce_coalesced_": all_reduce_coalesced,
    "c10d::alltoall_": all_to_all,
    "c10d::alltoall_base_": all_to_all_single,
    "c10d::barrier": barrier,
    "c10d::broadcast_": broadcast,
    "c10d::gather_": gather,
    "c10d::gather_into_tensor_": gather_single,
    "c10d::monitored_barrier_": monitored_barrier,
    "c10d::recv_": recv,
    "c10d::recv_any_source_": recv_any_source,
    "c10d::reduce_": reduce,
    "c10d::reduce_scatter_": reduce_scatter,
    "c10d::reduce_scatter_tensor_coalesced_": reduce_scatter_each,
    "c10d::scatter_": scatter,
    "c10d::send": send,
}
