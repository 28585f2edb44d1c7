// The one way from a tensor call into the library.
//
// `call(symcoll_group *, Buffers &, symcoll_opts &)` makes one call and returns its status.
#pragma once

#include "stream_work.hpp"
#include "work.hpp"

namespace symcoll {

struct Request {
    c10d::OpType type = c10d::OpType::UNKNOWN;
    at::TensorList results; // the value of the work and of its future
    bool asynchronous = true;
    std::chrono::milliseconds timeout = c10d::kUnsetTimeout;
    std::optional<c10::Device> device = std::nullopt; // by default, that of the results
};

// The device of the call, or the CPU for one that Buffers will refuse.
inline c10::Device device_of(const Request &request) {
    if (request.device)
        return request.device->is_cuda() ? *request.device : c10::kCPU;
    const bool on_gpu = !request.results.empty() && request.results[0].is_cuda();
    return on_gpu ? request.results[0].device() : c10::kCPU;
}

// What a request gives that was carried out on the spot. PyTorch takes null for "nothing to wait
// for", which saves it a Python object and a call, except where it keeps the work for wait_tensor.
inline WorkPtr finished_work(const Request &request) {
    if (!c10d::allow_inflight_collective_as_graph_input())
        return {};
    return c10::make_intrusive<JointWork>(request.type, std::vector<WorkPtr>(),
                                          request.results.vec());
}

template <typename Call>
void perform(Group &group, Buffers &buffers, symcoll_opts opts, Call &call) {
    // The lease ends before the check, which may run a signal handler that closes the group.
    const symcoll_status status = call(group.use(), buffers, opts);
    group.check(status);
    buffers.write_back();
}

template <typename Call>
WorkPtr start_with_handle(const std::shared_ptr<Group> &group, const Request &request,
                          c10::Device device, symcoll_opts opts, Call &call) {
    auto pending = std::make_shared<AsyncCall>(group, request.results, device);
    pending->start(opts, call);
    if (!c10d::isP2POp(request.type)) // messages have no order to keep
        group->note_collective(pending);
    // A callback starts a receive's time-out, and one may be posted long before it is needed.
    if (request.type != c10d::OpType::RECV && request.type != c10d::OpType::RECVANYSOURCE)
        pending->watch();
    return c10::make_intrusive<AsyncWork>(request.type, std::move(pending));
}

// A blocking collective goes on the current stream, and an asynchronous one on the group's own. A
// message holds up no stream until it is waited for, so any number can be posted in any order.
template <typename Call>
WorkPtr issue_on_gpu(const std::shared_ptr<Group> &group, const Request &request,
                     c10::Device device, symcoll_opts opts, Call &call) {
    GroupStreams &streams = group->streams();
    const c10::Stream issuing = current_stream(device);
    const bool is_message = c10d::isP2POp(request.type);
    const c10::Stream running =
        request.asynchronous && !is_message ? streams.fork_from(issuing) : issuing;
    const c10::StreamGuard on_running(running);
    opts.stream = handle_of(running);
    if (is_message) {
        WorkPtr work = start_with_handle(group, request, device, opts, call);
        streams.after_other_call(running);
        return work;
    }
    Buffers buffers(*group, device, nullptr, /*hold_tensors=*/request.asynchronous);
    streams.before_collective(running);
    try {
        perform(*group, buffers, opts, call);
    } catch (...) { // copies may be under way, and the caller gets no handle to wait with
        if (running != issuing)
            event_on(running).block(issuing);
        throw;
    }
    streams.after_collective(running);
    if (!request.asynchronous)
        return finished_work(request);
    return c10::make_intrusive<StreamWork>(request.type, group, issuing, running,
                                           request.results.vec(), buffers.held().vec());
}

template <typename Call>
WorkPtr issue(const std::shared_ptr<Group> &group, const Request &request, Call call) {
    const symcoll_opts opts = {.struct_size = sizeof opts,
                               .timeout_ms = timeout_ms_of(request.timeout)};
    const c10::Device device = device_of(request);
    if (device.is_cuda())
        return issue_on_gpu(group, request, device, opts, call);
    if (request.asynchronous)
        return start_with_handle(group, request, device, opts, call);
    Buffers buffers(*group, device, AsyncCall::await_writers, /*hold_tensors=*/false);
    perform(*group, buffers, opts, call);
    return finished_work(request);
}

} // namespace symcoll
