// The c10d backend: each method checks its tensors and makes one call of the library.
//
// From 2.14 on, PyTorch has second names for the `_base` and `_tensor_coalesced` methods, which
// forward to the ones here.
#pragma once

#include "arguments.hpp"
#include "backend_base.hpp"
#include "monitored_barrier.hpp"
#include "sparse.hpp"

#include <torch/headeronly/version.h>

namespace symcoll {

class Backend final : public BackendBase {
    using Tensors = std::vector<at::Tensor>;
    using TensorLists = std::vector<Tensors>;
    using Items = c10::SmallVector<symcoll_item, 8>;

  public:
    using BackendBase::BackendBase;

    // ---- Reductions ----------------------------------------------------------------------------

    WorkPtr allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override {
        const at::Tensor &tensor = only("all_reduce", tensors);
        if (tensor.is_sparse())
            return counted(batched(all_reduce_sparse(group(), tensor, options)));
        const Elements each = elements_to_reduce(tensor);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            void *data = buffers.in_out(tensor);
            return symcoll_all_reduce(group, data, data, each.count, each.type,
                                      translate(options.reduceOp, opts), &opts);
        };
        return collective(OpType::ALLREDUCE, tensors, options, call);
    }

    WorkPtr allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &options) override {
        return allreduce(tensors, options);
    }

    WorkPtr allreduce_coalesced(Tensors &tensors,
                                const c10d::AllreduceCoalescedOptions &options) override {
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            Items items;
            for (const at::Tensor &tensor : tensors) {
                const Elements each = elements_to_reduce(tensor);
                void *data = buffers.in_out(tensor);
                items.push_back({data, data, each.count, each.type});
            }
            return symcoll_all_reduce_coalesced(group, items.data(), items.size(),
                                                translate(options.reduceOp, opts), &opts);
        };
        return collective(OpType::ALLREDUCE_COALESCED, tensors, options, call);
    }

    WorkPtr reduce(Tensors &tensors, const c10d::ReduceOptions &options) override {
        const at::Tensor &tensor = only("reduce", tensors);
        const Elements each = elements_to_reduce(tensor);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            void *out = rank_ == options.rootRank ? buffers.in_out(tensor) : nullptr;
            const void *in = rank_ == options.rootRank ? out : buffers.in(tensor);
            return symcoll_reduce(group, in, out, each.count, each.type,
                                  translate(options.reduceOp, opts), options.rootRank, &opts);
        };
        return collective(OpType::REDUCE, tensors, options, call);
    }

    WorkPtr reduce_scatter(Tensors &outputs, TensorLists &input_lists,
                           const c10d::ReduceScatterOptions &options) override {
        const char *name = "reduce_scatter";
        const at::Tensor &output = only(name, outputs);
        const Tensors &inputs = only(name, input_lists);
        const Elements part = elements_to_reduce(output);
        const Counts counts = counts_of_list(name, inputs, output, size_);
        check_parts(name, inputs[rank_], output, 1);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            const void *in = buffers.joined_in(inputs);
            void *out = buffers.out(output);
            const symcoll_op op = translate(options.reduceOp, opts);
            if (is_even(counts))
                return symcoll_reduce_scatter(group, in, out, part.count, part.type, op, &opts);
            return symcoll_reduce_scatter_v(group, in, out, counts.data(), part.type, op, &opts);
        };
        return collective(OpType::REDUCE_SCATTER, outputs, options, call);
    }

    WorkPtr _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                 const c10d::ReduceScatterOptions &options) override {
        return reduce_scatter_each(OpType::_REDUCE_SCATTER_BASE, output, input, options);
    }

    WorkPtr reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                            const c10d::ReduceScatterOptions &options) override {
        return reduce_scatter_each(OpType::COALESCED, outputs, inputs, options);
    }

    // ---- Moving data ---------------------------------------------------------------------------

    WorkPtr broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override {
        const at::Tensor &tensor = only("broadcast", tensors);
        const Elements each = elements_to_move(tensor);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            void *data = rank_ == options.rootRank ? const_cast<void *>(buffers.in(tensor))
                                                   : buffers.out(tensor);
            return symcoll_broadcast(group, data, each.count, each.type, options.rootRank, &opts);
        };
        return collective(OpType::BROADCAST, tensors, options, call);
    }

    WorkPtr allgather(TensorLists &output_lists, Tensors &inputs,
                      const c10d::AllgatherOptions &options) override {
        const char *name = "all_gather";
        const at::Tensor &input = only(name, inputs);
        const Tensors &outputs = only(name, output_lists);
        const Elements part = elements_to_move(input);
        const Counts counts = counts_of_list(name, outputs, input, size_);
        check_parts(name, outputs[rank_], input, 1);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            const void *in = buffers.in(input);
            void *out = buffers.joined_out(outputs);
            if (is_even(counts))
                return symcoll_all_gather(group, in, out, part.count, part.type, &opts);
            return symcoll_all_gather_v(group, in, out, counts.data(), part.type, &opts);
        };
        return collective(OpType::ALLGATHER, outputs, options, call);
    }

    WorkPtr _allgather_base(at::Tensor &output, at::Tensor &input,
                            const c10d::AllgatherOptions &options) override {
        return all_gather_each(OpType::_ALLGATHER_BASE, output, input, options);
    }

    WorkPtr allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                            const c10d::AllgatherOptions &options) override {
        return all_gather_each(OpType::COALESCED, outputs, inputs, options);
    }

    // `output_lists[r][i]` gets input i of rank r.
    WorkPtr allgather_coalesced(TensorLists &output_lists, Tensors &inputs,
                                const c10d::AllgatherOptions &options) override {
        const char *name = "all_gather_coalesced";
        check_length(name, "output lists, one for each rank", output_lists.size(), size_);
        Tensors results;
        TensorLists by_input(inputs.size());
        for (const Tensors &outputs : output_lists) {
            check_length(name, "outputs in each list", outputs.size(), inputs.size());
            for (size_t index = 0; index < inputs.size(); index++) {
                check_parts(name, outputs[index], inputs[index], 1);
                by_input[index].push_back(outputs[index]);
                results.push_back(outputs[index]);
            }
        }
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            Items items;
            for (size_t index = 0; index < inputs.size(); index++) {
                const Elements part = elements_to_move(inputs[index]);
                items.push_back({buffers.in(inputs[index]), buffers.joined_out(by_input[index]),
                                 part.count, part.type});
            }
            return symcoll_all_gather_coalesced(group, items.data(), items.size(), &opts);
        };
        return collective(OpType::ALLGATHER_COALESCED, results, options, call);
    }

    WorkPtr gather(TensorLists &output_lists, Tensors &inputs,
                   const c10d::GatherOptions &options) override {
        const at::Tensor &input = only("gather", inputs);
        const at::TensorList outputs =
            list_of_root("gather", output_lists, input, options.rootRank);
        const Elements part = elements_to_move(input);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            return symcoll_gather(group, buffers.in(input), buffers.joined_out(outputs), part.count,
                                  part.type, options.rootRank, &opts);
        };
        return collective(OpType::GATHER, outputs, options, call, input.device());
    }

#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 14
    WorkPtr gather_into_tensor(at::Tensor &output, at::Tensor &input,
                               const c10d::GatherOptions &options) override {
        const bool is_root = rank_ == options.rootRank;
        if (is_root)
            check_parts("gather", output, input, size_);
        const Elements part = elements_to_move(input);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            return symcoll_gather(group, buffers.in(input), is_root ? buffers.out(output) : nullptr,
                                  part.count, part.type, options.rootRank, &opts);
        };
        return collective(OpType::GATHER, output, options, call, input.device());
    }
#endif

    WorkPtr scatter(Tensors &outputs, TensorLists &input_lists,
                    const c10d::ScatterOptions &options) override {
        const at::Tensor &output = only("scatter", outputs);
        const at::TensorList inputs =
            list_of_root("scatter", input_lists, output, options.rootRank);
        const Elements part = elements_to_move(output);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            return symcoll_scatter(group, buffers.joined_in(inputs), buffers.out(output),
                                   part.count, part.type, options.rootRank, &opts);
        };
        return collective(OpType::SCATTER, outputs, options, call);
    }

    // Both forms of all_to_all always give counts: a rank cannot tell from its own even splits
    // that those of its peers are even too.
    WorkPtr alltoall_base(at::Tensor &output, at::Tensor &input,
                          std::vector<int64_t> &output_splits, std::vector<int64_t> &input_splits,
                          const c10d::AllToAllOptions &options) override {
        const char *name = "all_to_all_single";
        check_dtype(name, output, input);
        const Counts sent = counts_of_rows(name, "input", input, input_splits, size_);
        const Counts received = counts_of_rows(name, "output", output, output_splits, size_);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            return symcoll_all_to_all_v(group, buffers.in(input), buffers.out(output), sent.data(),
                                        received.data(), elements_to_move(input).type, &opts);
        };
        return collective(OpType::ALLTOALL_BASE, output, options, call);
    }

    WorkPtr alltoall(Tensors &outputs, Tensors &inputs,
                     const c10d::AllToAllOptions &options) override {
        const char *name = "all_to_all";
        check_length(name, "inputs, one for each rank", inputs.size(), size_);
        const Counts sent = counts_of_list(name, inputs, inputs[0], size_);
        const Counts received = counts_of_list(name, outputs, inputs[0], size_);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            return symcoll_all_to_all_v(group, buffers.joined_in(inputs),
                                        buffers.joined_out(outputs), sent.data(), received.data(),
                                        elements_to_move(inputs[0]).type, &opts);
        };
        return collective(OpType::ALLTOALL, outputs, options, call);
    }

    WorkPtr barrier(const c10d::BarrierOptions &options) override {
        catch_up_with_gpu(options.device);
        const auto call = [](symcoll_group *group, Buffers & /*none*/, symcoll_opts &opts) {
            return symcoll_barrier(group, &opts);
        };
        return collective(OpType::BARRIER, {}, options, call);
    }

    void monitoredBarrier(const c10d::BarrierOptions &options, bool wait_all_ranks) override {
        catch_up_with_gpu(options.device);
        monitored_barrier(*group(), options.timeout, wait_all_ranks);
    }

    // ---- Messages ------------------------------------------------------------------------------

    WorkPtr send(Tensors &tensors, int peer, int tag) override {
        const at::Tensor &tensor = only("send", tensors);
        const Elements each = elements_to_move(tensor);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            return symcoll_send(group, buffers.in(tensor), each.count, each.type, peer, tag, &opts);
        };
        return message(OpType::SEND, tensor, tag, call);
    }

    WorkPtr recv(Tensors &tensors, int peer, int tag) override {
        TORCH_CHECK(peer >= 0, "symcoll: recv: the source is ", peer, ", which is not a rank");
        return receive(OpType::RECV, tensors, peer, tag);
    }

    WorkPtr recvAnysource(Tensors &tensors, int tag) override {
        return receive(OpType::RECVANYSOURCE, tensors, SYMCOLL_ANY_SOURCE, tag);
    }

    // ---- Subgroups -----------------------------------------------------------------------------

    c10::intrusive_ptr<c10d::Backend> split(const StorePtr &store, const std::vector<int> &ranks,
                                            const c10::intrusive_ptr<Options> &options) override {
        const auto own = std::find(ranks.begin(), ranks.end(), rank_);
        if (own == ranks.end())
            return {};
        return c10::make_intrusive<symcoll::Backend>(store, own - ranks.begin(), ranks.size(),
                                                     options->group_name, options->timeout,
                                                     Origin{group(), ranks});
    }

  private:
    // The functional collectives pass a list even for one tensor, which gets the plain call.
    WorkPtr all_gather_each(OpType type, at::TensorList outputs, at::TensorList inputs,
                            const c10d::AllgatherOptions &options) {
        const char *name = "all_gather_into_tensor";
        check_length(name, "outputs, one for each input", outputs.size(), inputs.size());
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            Items items;
            for (size_t index = 0; index < inputs.size(); index++) {
                check_parts(name, outputs[index], inputs[index], size_);
                const Elements part = elements_to_move(inputs[index]);
                items.push_back({buffers.in(inputs[index]), buffers.out(outputs[index]), part.count,
                                 part.type});
            }
            if (items.size() != 1)
                return symcoll_all_gather_coalesced(group, items.data(), items.size(), &opts);
            const symcoll_item &item = items[0];
            return symcoll_all_gather(group, item.in, item.out, item.count, item.type, &opts);
        };
        return collective(type, outputs, options, call);
    }

    WorkPtr reduce_scatter_each(OpType type, at::TensorList outputs, at::TensorList inputs,
                                const c10d::ReduceScatterOptions &options) {
        const char *name = "reduce_scatter_tensor";
        check_length(name, "outputs, one for each input", outputs.size(), inputs.size());
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            Items items;
            for (size_t index = 0; index < inputs.size(); index++) {
                check_parts(name, inputs[index], outputs[index], size_);
                const Elements part = elements_to_reduce(outputs[index]);
                items.push_back({buffers.in(inputs[index]), buffers.out(outputs[index]), part.count,
                                 part.type});
            }
            const symcoll_op op = translate(options.reduceOp, opts);
            if (items.size() != 1)
                return symcoll_reduce_scatter_coalesced(group, items.data(), items.size(), op,
                                                        &opts);
            const symcoll_item &item = items[0];
            return symcoll_reduce_scatter(group, item.in, item.out, item.count, item.type, op,
                                          &opts);
        };
        return collective(type, outputs, options, call);
    }

    // Only the root of a gather or scatter has a list.
    at::TensorList list_of_root(const char *name, const TensorLists &lists, const at::Tensor &part,
                                int64_t root) const {
        if (rank_ != root)
            return {};
        const Tensors &list = only(name, lists);
        check_even_list(name, list, part, size_);
        return list;
    }

    WorkPtr receive(OpType type, const Tensors &tensors, int peer, int tag) {
        const at::Tensor &tensor = only("recv", tensors);
        const Elements each = elements_to_move(tensor);
        const auto call = [&](symcoll_group *group, Buffers &buffers, symcoll_opts &opts) {
            return symcoll_recv(group, buffers.out(tensor), each.count, each.type, peer, tag,
                                &opts);
        };
        return message(type, tensor, tag, call);
    }
};

} // namespace symcoll
