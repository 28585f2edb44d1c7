"""`symm_mem.empty`, `rendezvous`, and the handle's buffers, pads and signals."""

import gc
import os
import signal
import time
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
import torch.fx.experimental.symbolic_shapes  # here, or `empty` would import it in each rank
from torch._C._distributed_c10d import _SymmetricMemory

from ranks import device_type, on_ranks, once_blocked, run_ranks

COUNT = 64


def values(rank):
    return torch.arange(COUNT, dtype=torch.float32) + 1000 * rank


def shared(group=None):
    """A symmetric tensor that every rank has filled with its `values`, and its handle."""
    tensor = symm_mem.empty(COUNT).copy_(values(dist.get_rank()))
    handle = symm_mem.rendezvous(tensor, group or dist.group.WORLD)
    handle.barrier()
    return tensor, handle


@on_ranks(3, gpu=True)
def test_handle_describes_the_allocation():
    tensor, handle = shared()
    assert symm_mem.get_backend(device_type()) == "SYMCOLL"
    assert (handle.rank, handle.world_size) == (dist.get_rank(), 3)
    assert (handle.buffer_size, handle.offset, handle.multicast_ptr) == (4 * COUNT, 0, 0)
    assert handle.buffer_ptrs[handle.rank] == tensor.data_ptr()
    assert len({*handle.buffer_ptrs, *handle.signal_pad_ptrs}) == 6
    assert symm_mem.rendezvous(tensor, dist.group.WORLD.group_name) is handle


@on_ranks(3, gpu=True)
def test_peers_buffers_can_be_read_and_written():
    tensor, handle = shared()
    for peer in range(3):
        assert handle.get_remote_tensor(peer, (8, 8), torch.float32).equal(values(peer).view(8, 8))
        assert handle.get_buffer(peer, (4,), torch.float32, 10).equal(values(peer)[10:14])
    handle.barrier()
    for peer in range(3):
        handle.get_buffer(peer, (1,), torch.float32, storage_offset=handle.rank).fill_(-handle.rank)
    handle.barrier()
    assert tensor[:3].tolist() == [0, -1, -2]
    assert tensor[3:].equal(values(handle.rank)[3:])


@on_ranks(2)
def test_storage_inside_an_allocation_has_an_offset():
    tensor, _ = shared()
    handle = symm_mem.rendezvous(torch.from_dlpack(tensor[16:]), dist.group.WORLD)
    peer = 1 - handle.rank
    assert handle.offset == 4 * 16
    assert handle.get_remote_tensor(peer, (8,), torch.float32).equal(values(peer)[16:24])


@on_ranks(3, gpu=True)
def test_subgroup_meets_without_the_other_ranks():
    group = dist.new_group([0, 2])
    if dist.get_rank() != 1:
        _, handle = shared(group)
        assert (handle.rank, handle.world_size) == (dist.get_rank() // 2, 2)
        assert handle.get_buffer(1, (COUNT,), torch.float32).equal(values(2))


@on_ranks(2, gpu=True)
def test_group_can_be_named_at_allocation():
    arguments = (COUNT,), (1,), torch.float32, torch.get_default_device()
    named = _SymmetricMemory.empty_strided_p2p(*arguments, dist.group.WORLD.group_name)
    assert _SymmetricMemory.rendezvous(named).world_size == 2
    del named
    with pytest.raises(RuntimeError, match="needs a group"):
        _SymmetricMemory.rendezvous(_SymmetricMemory.empty_strided_p2p(*arguments))


@on_ranks(2)
def test_empty_allocation():
    handle = symm_mem.rendezvous(symm_mem.empty(0, 4), dist.group.WORLD)
    assert handle.buffer_size == 0


@on_ranks(1, gpu=True)
def test_foreign_memory_has_no_handle():
    assert symm_mem.rendezvous(torch.ones(COUNT), dist.group.WORLD) is None
    assert symm_mem.rendezvous(torch.ones(0), dist.group.WORLD) is None


@on_ranks(2, gpu=True)
def test_views_keep_their_memory_alive():
    tensor, handle = shared()
    peer = 1 - handle.rank
    buffer = handle.get_buffer(peer, (COUNT,), torch.float32)[8:].detach()
    del tensor, handle
    tensor, handle = shared()
    pad = handle.get_signal_pad(peer)
    del tensor, handle
    gc.collect()
    dist.barrier()
    successors = [symm_mem.empty(COUNT).fill_(-1) for _ in range(8)]
    dist.barrier()
    dist.destroy_process_group()
    assert buffer.equal(values(peer)[8:])
    assert not any(pad.tolist())
    assert all(successor.eq(-1).all() for successor in successors)


@on_ranks(2)
def test_memory_is_released_with_its_last_view():
    addresses = set()
    for _ in range(200):
        tensor, handle = shared()
        addresses.add(tensor.data_ptr())
        view, watched = handle.get_signal_pad(0), weakref.ref(handle)
        del tensor, handle
        assert watched() is not None
        del view
        assert watched() is None
    assert len(addresses) < 100


@on_ranks(3, gpu=True)
def test_signals_pass_data_round_a_ring():
    tensor, handle = shared()
    after, before = (handle.rank + 1) % 3, (handle.rank - 1) % 3
    for step in range(20):
        handle.get_buffer(after, (COUNT,), torch.float32).copy_(values(handle.rank) + step)
        handle.put_signal(after, channel=1)
        handle.wait_signal(before, channel=1)
        assert tensor.equal(values(before) + step)
        handle.barrier()


@on_ranks(2, gpu=True)
def test_pad_shows_a_signal_until_it_is_consumed():
    _, handle = shared()
    peer = 1 - handle.rank
    pad = handle.get_signal_pad(handle.rank)
    assert pad.dtype == torch.uint32
    handle.put_signal(peer, channel=5)
    handle.barrier()
    assert [index for index, word in enumerate(pad.tolist()) if word] == [5 * 2 + peer]
    handle.wait_signal(peer, channel=5)
    assert not any(pad.tolist())


@on_ranks(2, gpu=True)
def test_bad_arguments_leave_the_handle_usable():
    _, handle = shared()
    for call, message in [
        (lambda: handle.get_buffer(2, (1,), torch.float32), "rank must be in"),
        (lambda: handle.get_signal_pad(rank=-1), "rank must be in"),
        (lambda: handle.get_remote_tensor(peer=2, sizes=(1,), dtype=torch.int8), "rank must be in"),
        (lambda: handle.get_buffer(0, (4,), torch.float32, -1), "must not be negative"),
        (lambda: handle.get_buffer(0, (COUNT,), torch.float32, 1), "exceeds"),
        (lambda: handle.put_signal(2), "`peer` is 2"),
        (lambda: handle.wait_signal(0, channel=-1), "`channel` is -1"),
        (lambda: handle.barrier(channel=128), "limit is 128"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()
    symm_mem.set_signal_pad_size(1 << 20)
    with pytest.raises(RuntimeError, match="set_signal_pad_size"):
        handle.get_signal_pad(0)
    handle.barrier()


@on_ranks(1)
def test_group_of_another_backend_is_refused():
    with pytest.raises(RuntimeError, match="does not use the symcoll backend"):
        shared(dist.new_group(backend="gloo"))


@on_ranks(2, gpu=True)
def test_unequal_sizes_are_an_error():
    tensor = symm_mem.empty(100 + dist.get_rank(), dtype=torch.uint8)
    with pytest.raises(dist.DistError, match=r"100.*101|101.*100"):
        symm_mem.rendezvous(tensor, dist.group.WORLD)


@on_ranks(2)
def test_timeout_names_the_late_rank():
    _, handle = shared()
    if handle.rank == 0:
        with pytest.raises(dist.DistError, match=r"timed out.*rank 1"):
            handle.barrier(channel=3, timeout_ms=50)
    else:
        with pytest.raises(dist.DistError, match="timed out"):
            handle.wait_signal(0)


def test_dead_peer_ends_a_wait():
    def body(rank, _size):
        _, handle = shared()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(dist.DistError, match="rank 1"):
            handle.wait_signal(1)

    run_ranks(body, killed=[1])


def put_twice(handle):
    handle.put_signal(1)
    handle.put_signal(1)


@pytest.mark.parametrize(
    "wait",
    [
        lambda handle: handle.barrier(),
        lambda handle: handle.wait_signal(1),
        put_twice,
        lambda _handle: shared(),
    ],
    ids=["barrier", "wait_signal", "put_signal", "rendezvous"],
)
@on_ranks(2)
def test_ctrl_c_from_another_thread_ends_a_wait(wait):
    """That thread can only run if the wait has released the GIL."""
    _, handle = shared()
    if handle.rank == 1:
        with pytest.raises(dist.DistError, match="rank 0 was interrupted"):
            handle.wait_signal(0, channel=9)
        return
    once_blocked(os.kill, os.getpid(), signal.SIGINT)
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        wait(handle)
    assert time.monotonic() - start < 5


@pytest.mark.skipif(torch.version.cuda is None, reason="needs a CUDA build, though no GPU")
@on_ranks(1)
def test_cuda_backend_can_still_be_chosen():
    name = dist.group.WORLD.group_name
    torch.ops._c10d_functional.wait_tensor(
        torch.ops.symcoll.low_contention_all_to_all(torch.ones(4), name)
    )
    symm_mem.set_backend("NCCL")
    assert (symm_mem.get_backend("cuda"), symm_mem.get_backend("cpu")) == ("NCCL", "SYMCOLL")
