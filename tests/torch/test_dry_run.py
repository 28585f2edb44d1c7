"""A dry run's life, its records, and what is made from them."""

import gc
import inspect
import os
import subprocess
import sys
import threading
import warnings
import weakref
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard
from torch.distributed.tensor.debug import CommDebugMode

import symcoll
from dry_runs import command, in_child
from workloads import all_gather

PROFILE = Path(__file__).parents[1] / "tuning/samples/format-1.profile"


def line_above():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno - 1}"


def meta(*shape):
    return torch.empty(shape, device="meta")


def ops(run):
    return [call.op for call in run.calls]


# ---- Entering and leaving ----------------------------------------------------------------------

FRESH_PROCESS = """
import sys
import symcoll
assert not {"torch", "symcoll.dry", "ctypes"} & set(sys.modules)
import torch
import torch.distributed as dist
with symcoll.dry_run(world_size=100_000, rank=99_999) as run:
    x = torch.ones(2)
    unfinished = dist.all_reduce(x, async_op=True)
    dist.all_to_all_single(*torch.empty(2, 100_000, device="meta"))
assert x.tolist() == [100_000] * 2 and run.calls[1].bytes_in == 400_000
assert not {"torch._dynamo", "symcoll._build"} & set(sys.modules)
"""


def test_a_fresh_process_needs_no_compiler_and_exits_silently(tmp_path):
    environment = os.environ | {"SYMCOLL_ADAPTER_DIR": str(tmp_path), "CXX": "false"}
    program = [sys.executable, "-W", "ignore:Failed to initialize NumPy", "-c", FRESH_PROCESS]
    done = subprocess.run(program, env=environment, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(tmp_path.iterdir())


def process_state():
    return (
        dist.is_initialized(),
        sys.excepthook,
        dist.get_debug_level(),
        dict(os.environ),
        dist.distributed_c10d._new_process_group_helper,
        vars(dist.ProcessGroup)["_end_coalescing"],
        torch._C._dispatch_dump("c10d::allreduce_"),
    )


@in_child
def test_leaving_undoes_everything_also_after_an_error():
    os.environ["TORCH_DIST_INIT_BARRIER"] = "1"
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    before = process_state()
    with pytest.raises(KeyError), symcoll.dry_run(world_size=1024, rank=5) as run:  # noqa: PT012
        assert (dist.get_rank(), dist.get_world_size()) == (5, 1024)
        side = dist.new_group([5, 9], backend="gloo")
        late = funcol.all_reduce(torch.ones(1), "sum", side)
        raise KeyError
    assert process_state() == before
    assert late.item() == 2
    assert (ops(run), run.waits) == (["all_reduce"], [])

    with symcoll.dry_run(world_size=2):
        with pytest.raises(dist.DistBackendError, match="from another run"):
            side.allreduce([torch.ones(1)])
        dist.destroy_process_group()
    assert process_state() == before

    dist.set_debug_level(dist.DebugLevel.OFF)
    dist.init_process_group("symcoll", store=dist.HashStore(), rank=0, world_size=1)
    assert funcol.all_reduce(torch.ones(1), "sum", dist.group.WORLD).item() == 1
    assert len(run.calls) == 1


@in_child
def test_any_tag_works_but_that_of_sparse_calls_not_beside_them():
    tag, dense, sparse = -(2**31), torch.ones(2), torch.ones(2).to_sparse()
    with symcoll.dry_run(world_size=2):
        other = dist.new_group()
        dist.send(dense, 1, tag=tag)
        dist.all_reduce(sparse, group=other)
        for call in lambda: dist.all_reduce(sparse), lambda: dist.recv(dense, 1, other, tag):
            with pytest.raises(RuntimeError, match="both sparse tensors and messages with tag"):
                call()


@in_child
def test_spare_capacity_is_predicted_to_cost_nothing():
    with symcoll.dry_run(world_size=2) as run:
        splits, table = torch.tensor([64, 64]), torch.empty(2, 2, dtype=torch.int64)
        for capacity in 128, 2**16:
            tensors = torch.ones(128), torch.empty(capacity), splits, table
            torch.ops.symm_mem.all_to_all_vdev(*tensors, dist.group.WORLD.group_name)
    tight, roomy = run.predict(PROFILE).seconds.values()
    assert tight == roomy


@in_child
def test_refusals():
    for arguments, error, words in [
        ((0, 0), ValueError, "`world_size` must be from 1 to"),
        ((2**31, 0), ValueError, "`world_size` must be from 1 to"),
        ((4, 4), ValueError, "`rank` must be from 0 to 3, not 4"),
        ((4, -1), ValueError, "`rank` must be from 0 to 3, not -1"),
        (("4", 0), TypeError, "`world_size` must be an integer"),
        ((4, 1.0), TypeError, "`rank` must be an integer"),
    ]:
        with pytest.raises(error, match=words), symcoll.dry_run(*arguments):
            pass

    with symcoll.dry_run(world_size=4) as run:
        with pytest.raises(RuntimeError, match="cannot be nested"), symcoll.dry_run(world_size=2):
            pass
        world = dist.group.WORLD
        for bad, words in [
            (lambda: dist.all_reduce(meta(4), dist.ReduceOp.BAND), "band"),
            (lambda: dist.all_gather([meta(2)] * 3, meta(2)), "expected 4 tensors"),
            (lambda: dist.all_to_all_single(meta(6), meta(6)), "6, which does not divide"),
            (lambda: dist.all_to_all_single(meta(4), meta(4), [1] * 4, [2] * 4), "do not add up"),
            (lambda: world._allgather_base(meta(7), meta(2)), "does not have 4 x 2 elements"),
            (lambda: world.send([meta(1)], 4, 0), "peer"),
            (lambda: torch.ops._c10d_functional.broadcast(meta(1), 2**32, "0"), "out of range"),
        ]:
            with pytest.raises(RuntimeError, match=words):
                bad()
        dist.barrier()
    assert ops(run) == ["barrier"]

    dist.init_process_group("symcoll", store=dist.HashStore(), rank=0, world_size=1)
    with pytest.raises(RuntimeError, match="there already is one"), symcoll.dry_run(world_size=2):
        pass
    assert dist.get_backend() == "symcoll"


# ---- Records -----------------------------------------------------------------------------------


@pytest.mark.parametrize("device", ["cpu", "meta"])
@in_child
def test_waits_say_where_each_call_was_first_waited_on(device):
    x = torch.ones(4, device=device)
    with symcoll.dry_run(world_size=8, rank=5) as run:
        gathered = all_gather(x, 0, dist.group.WORLD).view(8, 4)
        made = line_above()
        work = dist.all_reduce(x, async_op=True)
        assert work.is_completed()
        assert work.result()[0] is x
        dist.broadcast(x, 0, async_op=True)  # never waited on
        assert run.waits == []
        work.wait()
        explicit = line_above()
        work.wait()
        gathered + 1
        implicit = line_above()
        with dist._coalescing_manager(device=x.device, async_ops=True) as batch:
            dist.isend(x, 1)
            dist.irecv(x, 2)
        batch.wait()
        joint = line_above()
        for each in dist.batch_isend_irecv([dist.P2POp(dist.isend, x, 7)]):
            each.wait()

    assert ops(run) == ["all_gather", "all_reduce", "broadcast", "send", "recv", "send"]
    assert [call.peer for call in run.calls] == [None, None, 0, 1, 2, 7]
    assert [call.reduce_op for call in run.calls[:2]] == [None, "sum"]
    assert run.calls[0].source == made
    index = {call.id: number for number, call in enumerate(run.calls)}
    waits = [(index[wait.call_id], wait.calls_before, wait.source) for wait in run.waits]
    assert waits[:4] == [(1, 3, explicit), (0, 3, implicit), (3, 5, joint), (4, 5, joint)]
    assert waits[4][:2] == (5, 6)


@in_child
def test_outputs_are_filled_as_if_every_rank_had_passed_the_same():
    with symcoll.dry_run(world_size=1024, rank=5):
        grid = torch.ones(2, 4)
        dist.all_reduce(grid[:, ::2])
        assert grid.tolist() == [[1024, 1] * 2] * 2

        spread = torch.ones(1).expand(3)
        dist.all_reduce(spread)
        assert spread.tolist() == [1024] * 3
        with pytest.raises(RuntimeError, match="expanded tensor cannot hold"):
            dist.group.WORLD._allgather_base(torch.zeros(1).expand(2048), torch.arange(2.0))

        objects = [None] * 1024
        dist.all_gather_object(objects, {"loss": 3})
        assert objects == [{"loss": 3}] * 1024

        scaled = torch.ones(1)
        premultiplied = dist._make_nccl_premul_sum(0.25)
        dist.all_reduce(meta(1), premultiplied)
        if hasattr(dist.ReduceOp, "unbox"):
            dist.all_reduce(scaled, premultiplied)
            assert scaled.item() == 256
        else:
            with pytest.raises(RuntimeError, match="does not show PREMUL_SUM's factor"):
                dist.all_reduce(scaled, premultiplied)


@in_child
def test_a_fake_tensor_made_from_a_number_keeps_a_true_value_or_none():
    with symcoll.dry_run(world_size=4) as run, FakeTensorMode():
        count = torch.tensor([3.0])
        dist.all_reduce(count)
        assert count.item() == 12
        assert all_gather(count, 0, dist.group.WORLD).shape == (4,)
        dist.group.WORLD._reduce_scatter_base(count, torch.empty(4))
        assert count.constant is None
    assert ops(run) == ["all_reduce", "all_gather", "reduce_scatter"]


@in_child
def test_calls_are_seen_wherever_they_are_made_and_keep_no_tensor():
    @torch.library.custom_op("dry_test::total", mutates_args=["x"])
    def total(x: torch.Tensor) -> None:
        dist.all_reduce(x)

    with symcoll.dry_run(world_size=4) as run:
        x = torch.ones(4)
        total(x)
        thread = threading.Thread(target=dist.broadcast, args=(meta(4), 0))
        thread.start()
        thread.join()
        with CommDebugMode() as counted:
            dist.all_reduce(x)
        assert (counted.get_total_counts(), x[0]) == (1, 16)

        held = weakref.ref(x)
        del x
        dist.barrier()
        gc.collect()
        assert held() is None
    assert ops(run) == ["all_reduce", "broadcast", "all_reduce", "barrier"]


@pytest.mark.parametrize("mode", [torch.device("cpu"), torch.device("meta"), FakeTensorMode()])
@in_child
def test_a_backward_pass_is_recorded(mode):
    functional = torch.ops._c10d_functional
    with symcoll.dry_run(world_size=4) as run, mode:
        x = torch.ones(4, requires_grad=True)
        y = functional.wait_tensor(torch.ops.symcoll.low_contention_all_to_all(x, "0"))
        y = torch.ops._c10d_functional_autograd.all_gather_into_tensor(y, 4, "0")
        functional.wait_tensor(y).backward(torch.ones(16))
    assert ops(run) == ["all_to_all", "all_gather", "reduce_scatter", "all_to_all"]
    assert len(run.waits) == 4


@in_child
def test_compiling_makes_no_calls():
    @torch.compile(backend="aot_eager")
    def function(x):
        y = funcol.all_reduce(x, "sum", dist.group.WORLD) + 1
        dist.barrier()  # breaks the graph
        return y

    warnings.simplefilter("ignore")  # of that break
    with symcoll.dry_run(world_size=4) as run:
        assert [function(torch.ones(2)).tolist() for _ in range(2)] == [[5, 5]] * 2
    assert ops(run) == ["all_reduce", "barrier"] * 2
    assert {call.source.partition(":")[0] for call in run.calls} == {__file__}


@in_child
def test_dtensor_reshards_fake_cuda_tensors_by_all_to_all():
    with symcoll.dry_run(world_size=1024, rank=13) as run:
        mesh = init_device_mesh("cuda", (128, 8), mesh_dim_names=("dp", "tp"))["tp"]
        with FakeTensorMode():
            rows = DTensor.from_local(torch.empty(2, 64, device="cuda"), mesh, [Shard(0)])
            columns = rows.redistribute(placements=[Shard(1)]).to_local()
    assert (columns.shape, columns.device.type) == ((16, 8), "cuda")
    (call,) = run.calls
    assert (call.op, call.group_desc, call.group_size) == ("all_to_all", "mesh_tp", 8)
    assert (call.bytes_in, call.bytes_out) == (512, 512)


@in_child
def test_a_rank_gets_nothing_from_the_one_run_before_it():
    for rank in range(2):
        with symcoll.dry_run(world_size=2, rank=rank):
            mesh = init_device_mesh("cpu", (2,))
            whole = DTensor.from_local(torch.arange(2.0), mesh, [Replicate()]) + 1
            assert whole.redistribute(placements=[Shard(0)]).to_local().tolist() == [rank + 1]


@in_child
def test_groups_know_their_ranks_until_they_are_destroyed():
    with symcoll.dry_run(world_size=8, rank=5) as run:
        group = dist.new_group([1, 5, 6, 7])
        if torch.__version__ >= "2.16":  # earlier ones split only a group with a device
            dist.all_reduce(meta(1), group=dist.split_group(group, [[1, 2], [0, 3]]))
            assert run.calls[-1].group_size == 2
        dist.send(meta(1), 7, group)
        assert (run.calls[-1].group_size, run.calls[-1].peer) == (4, 3)
        dist.destroy_process_group(group)
        with pytest.raises(dist.DistBackendError, match="was destroyed"):
            group.barrier()


# ---- Tables, predictions and traces ------------------------------------------------------------


def small_job():
    with symcoll.dry_run(world_size=4, rank=1) as run:
        pair = dist.new_group([0, 1], group_desc="near\n")
        for _ in range(3):
            dist.all_reduce(meta(1024), group=pair)
        dist.group.WORLD._allgather_base(meta(2**22), meta(2**20))
        dist.barrier()
    return run


@in_child
def test_summary():
    assert small_job().summary().splitlines() == [
        "call        group           ranks  calls  bytes in  bytes out",
        "all_gather  0 (default_pg)      4      1   4.0 MiB   16.0 MiB",
        r"all_reduce  1 (near\n)          2      3  12.0 KiB   12.0 KiB",
        "barrier     0 (default_pg)      4      1       0 B        0 B",
        "total                                  5   4.0 MiB   16.0 MiB",
    ]


@in_child
def test_predictions_follow_the_network_and_say_where_they_extrapolate(tmp_path):
    run = small_job()
    near, _, _, far, _ = (call.id for call in run.calls)
    local = run.predict(PROFILE)
    assert 0 < local.seconds[near] < local.seconds[far] < local.total_seconds
    assert local.beyond[near] == set()

    slow = run.predict(PROFILE, ranks_per_host=2, latency=1e-3, bandwidth=2**20)
    assert slow.seconds[near] == local.seconds[near]
    assert 8 <= slow.seconds[far] < 9  # a host sends its two parts of 4 MiB
    assert ("hosts" in slow.beyond[far], slow.beyond[near]) == (True, set())
    heading, first, *_ = run.summary(slow).splitlines()
    assert heading.endswith("predicted  beyond measured")
    assert "8.0 s  hosts" in first

    (tmp_path / "damaged").write_text("nonsense\n")
    with pytest.raises(RuntimeError, match="damaged"):
        run.predict(tmp_path / "damaged")
    with pytest.raises(RuntimeError, match="latency"):
        run.predict(PROFILE, ranks_per_host=2)
    with pytest.raises(ValueError, match="ranks_per_host"):
        run.predict(PROFILE, ranks_per_host=0)


@in_child
def test_a_message_crosses_hosts_only_if_its_ends_do_and_a_gather_is_as_large_as_its_root():
    predictions = []
    for rank in 0, 1:
        with symcoll.dry_run(world_size=4, rank=rank) as run:
            dist.gather(meta(2**16), None if rank else [meta(2**16)] * 4, dst=0)
            dist.send(meta(1), 1 - rank)
            dist.send(meta(1), 2)
        predictions.append(run.predict(PROFILE, ranks_per_host=2, latency=1, bandwidth=1e6))
    assert predictions[0] == predictions[1]
    _, neighbour, stranger = predictions[0].seconds.values()
    assert neighbour < 1 <= stranger


def check_job(folder, program, ranks=range(4)):
    for rank in ranks:
        with symcoll.dry_run(world_size=4, rank=rank) as run:
            mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
            program(rank, mesh.get_group("dp"), mesh.get_group("tp"))
        run.save(folder)
    return command("trace", "check", folder)


def sound(rank, dp, tp):
    trio = dist.new_group([0, 1, 2])  # of which rank 2 makes no use
    if rank < 2:
        (dist.recv if rank else dist.send)(meta(1), 1 - rank, trio)
    receive = dist.irecv(meta(4), (rank - 1) % 4)
    dist.send(meta(4), (rank + 1) % 4)
    receive.wait()
    # The order that deadlocks below, but with no wait in between.
    groups = (dp, tp) if rank in (0, 3) else (tp, dp)
    for pending in [funcol.all_reduce(meta(8), "sum", group) for group in groups]:
        pending.wait()


def disagrees(rank, dp, tp):
    dist.all_reduce(meta(8 + (rank == 3)), group=tp)


def deadlocks(rank, dp, tp):
    for group in (dp, tp) if rank in (0, 3) else (tp, dp):
        dist.all_reduce(meta(8), group=group)


@in_child
def test_ranks_saved_one_after_another_are_checked_as_a_job(tmp_path):
    checked = check_job(tmp_path / "a" / "sound", sound)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    for name, program, ranks, words in [
        ("disagrees", disagrees, range(4), ["9 x f32", "8 x f32", "test_dry_run.py:"]),
        ("deadlocks", deadlocks, range(4), ["deadlock", "all_reduce", "test_dry_run.py:"]),
        ("short", sound, range(3), ["rank 3"]),
    ]:
        checked = check_job(tmp_path / name, program, ranks)
        said = (checked.stdout + checked.stderr).lower()
        assert checked.returncode != 0
        assert all(each in said for each in words), said

    (tmp_path / "file").touch()
    with pytest.raises(RuntimeError, match="file"):
        small_job().save(tmp_path / "file")
