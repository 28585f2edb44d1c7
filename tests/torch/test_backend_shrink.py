"""Survivors carry on in a smaller default group."""

import gc
import os
import signal
import socket
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symm_mem
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

import symcoll
from ranks import device_type, meet, on_ranks, once_blocked, run_ranks, wait_until
from workloads import assert_same_parameters, batches, mlp, own_rows, seeded, sgd, train


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def count(group=None, device=None):
    dist.all_reduce(tensor := torch.ones(1, device=device), group=group)
    return tensor.item()


def store_on_rank_0(rank, file):
    notice = dist.FileStore(str(file), 4)
    if rank != 0:
        return dist.TCPStore("127.0.0.1", int(notice.get("port")))
    store = dist.TCPStore("127.0.0.1", 0, is_master=True)
    notice.set("port", str(store.port))
    return store


def assert_usable(*backends):
    """As a default group from init_process_group is."""
    size = dist.get_world_size()
    assert count() == size
    last = dist.new_group([size - 1])
    assert dist.get_rank() != size - 1 or count(last) == 1
    for backend in None, *backends:
        assert count(dist.new_group(backend=backend), "cpu" if backend else None) == size
    shared = symm_mem.empty(1, device=device_type()).fill_(dist.get_rank())
    handle = symm_mem.rendezvous(shared, dist.group.WORLD)
    handle.barrier()
    assert handle.get_buffer(size - 1, (1,), shared.dtype).item() == size - 1
    dist.barrier()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_training_outlives_rank_0_and_its_store_twice(device, tmp_path):
    def body(first_rank, size):
        gc.disable()  # the old replica must let go of the parameters without it
        store = store_on_rank_0(first_rank, tmp_path / "port")
        dist.init_process_group("symcoll", store=store, rank=first_rank, world_size=size)
        model, step, history = seeded(mlp), 0, []
        optimizer = sgd(model)

        def resume():
            nonlocal step
            replica = DistributedDataParallel(model, bucket_cap_mb=200 / 2**20)
            for inputs, targets in own_rows(batches())[step:]:
                optimizer.zero_grad()
                if (first_rank, step) in [(0, 1), (1, 2)]:
                    model[0][0].weight.register_hook(die)  # the last gradient
                mse_loss(replica(inputs), targets).backward()
                dist.barrier()  # on a GPU, only this shows that the gradients are valid
                optimizer.step()
                step += 1

        while len(history) < 2:
            try:
                resume()
            except dist.DistBackendError:
                history.append(symcoll.shrink())
        resume()
        assert history == [[1, 2, 3], [2, 3]]
        assert (dist.get_rank(), dist.get_backend()) == (first_rank - 2, "symcoll")
        assert_same_parameters(model, train(seeded(mlp), batches()))
        assert_usable("gloo")

    run_ranks(body, 4, backend=None, device=device, killed=[0, 1])


@on_ranks(3, killed=[2], backend="cpu:symcoll,cuda:gloo")
def test_ranks_that_wait_in_a_subgroup_come_out_and_the_backends_stay():
    rank = dist.get_rank()
    pair, other_pair = dist.new_group([0, 1]), dist.new_group([1, 2])
    meet()
    if rank == 2:
        die()
    with pytest.raises(dist.DistBackendError, match="died" if rank == 1 else "aborted"):
        count(other_pair if rank == 1 else pair)
    assert symcoll.shrink() == [0, 1]
    assert dist.get_backend_config() == "cpu:symcoll,cuda:gloo"
    assert_usable()


@on_ranks(3)
def test_a_late_rank_is_told_that_it_was_left_out():
    store = dist.group.WORLD.get_group_store()
    if dist.get_rank() == 1:
        wait_until(lambda: store.add("shrunk", 0) == 2)
        with pytest.raises(dist.DistBackendError, match="rank 1 was left out"):
            symcoll.shrink()
        return
    # One short time-out decides for both, and begins once the other is waiting.
    if dist.get_rank() == 2:
        once_blocked(store.set, "waiting", "")
        assert symcoll.shrink() == [0, 2]
    else:
        store.wait(["waiting"])
        assert symcoll.shrink(timeout=timedelta(seconds=3)) == [0, 2]
    store.add("shrunk", 1)
    assert dist.group.WORLD.get_group_store().timeout == timedelta(seconds=30)
    assert_usable()


@on_ranks(3, killed=[0])
def test_the_rank_that_is_to_serve_the_store_dies():
    if dist.get_rank() == 0:
        socket.create_server = die
    assert symcoll.shrink() == [1, 2]
    assert_usable()


@on_ranks(1, backend=None)
def test_bad_arguments_leave_the_group_alone():
    for backend in "gloo", "symcoll":
        with pytest.raises(RuntimeError, match="needs a default process group of the symcoll"):
            symcoll.shrink()
        if dist.is_initialized():
            dist.destroy_process_group()
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    for name, value in ("timeout", timedelta(0)), ("address", ""):
        with pytest.raises(ValueError, match=name):
            symcoll.shrink(**{name: value})
    assert count() == 1
    assert symcoll.shrink() == [0]


@on_ranks(4, killed=[3])
def test_pytorchs_shrink_group_with_a_dead_rank_and_then_a_living_one():
    dist.barrier()
    if dist.get_rank() == 3:
        die()
    with pytest.raises(dist.DistBackendError, match="rank 3 died"):
        count()
    assert count(dist.shrink_group([3])) == 3
    if dist.get_rank() < 2:
        dist.shrink_group([2])
        assert_usable()
