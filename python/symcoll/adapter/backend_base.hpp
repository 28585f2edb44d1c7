// The part of the c10d backend that is no call: its group's life and settings, and the batching and
// counting that every call goes through.
#pragma once

#include "groups.hpp"
#include "issue.hpp"

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

namespace symcoll {

class BackendBase : public c10d::Backend {
  public:
    using OpType = c10d::OpType;
    using StorePtr = c10::intrusive_ptr<c10d::Store>;

    // Collective.
    BackendBase(const StorePtr &store, int rank, int size, const std::string &name,
                std::chrono::milliseconds timeout, const Origin &origin)
        : c10d::Backend(rank, size),
          group_(create_group(*store, rank, size, name, timeout, origin)), store_(store) {}

    // It is given its store later.
    explicit BackendBase(std::shared_ptr<Group> group)
        : c10d::Backend(group->rank(), group->size()), group_(std::move(group)) {}

    ~BackendBase() override {
        group_->close();
    }

    // Calls between these two start at once as always, and get one handle for all.
    void startCoalescing() override {
        const std::lock_guard lock(batch_mutex_);
        coalescing_ = true;
    }

    WorkPtr endCoalescing() override {
        const std::lock_guard lock(batch_mutex_);
        coalescing_ = false;
        return c10::make_intrusive<JointWork>(OpType::COALESCED, std::exchange(batch_, {}),
                                              std::vector<at::Tensor>());
    }

    const std::string getBackendName() const override {
        return "symcoll";
    }

    c10::intrusive_ptr<Options> getBackendOptions() override {
        return c10::make_intrusive<Options>(getBackendName(), group_->timeout());
    }

    bool supportsSplitting() const override {
        return true;
    }

    bool supportsShrinking() const override {
        return true;
    }

    // For dist.shrink_group, which names the ranks and needs a living store anyway. So this is a
    // split, which waits for no excluded rank, and leaves the calls of a sound group alone.
    c10::intrusive_ptr<c10d::Backend> shrink(const std::vector<int64_t> &excluded, int /*flags*/,
                                             const c10::intrusive_ptr<Options> &given) override {
        std::vector<int> ranks;
        for (int rank = 0; rank < size_; rank++)
            if (std::find(excluded.begin(), excluded.end(), rank) == excluded.end())
                ranks.push_back(rank);
        const auto options = getBackendOptions();
        options->group_name = group_->name();
        if (given)
            options->timeout = given->timeout;
        return split(c10::make_intrusive<c10d::PrefixStore>("shrunk", store_), ranks, options);
    }

    void set_store(StorePtr store) {
        store_ = std::move(store);
    }

    // A shrunk group gets its name only now.
    void setGroupUid(const std::string &name) override {
        c10d::Backend::setGroupUid(name);
        group_->rename(name);
    }

    void setTimeout(std::chrono::milliseconds timeout) override {
        group_->set_timeout(timeout);
    }

    void setSequenceNumberForGroup() override {} // every rank counts from 0

    uint64_t getSequenceNumberForGroup() override {
        return collectives_;
    }

    c10d::ErrorType getError() override {
        const symcoll_status status = group_->status();
        if (status == SYMCOLL_OK)
            return c10d::ErrorType::SUCCESS;
        return status == SYMCOLL_ERR_TIMEOUT ? c10d::ErrorType::TIMEOUT
                                             : c10d::ErrorType::COMM_ERROR;
    }

    void abort() override {
        group_->abort();
    }

    void shutdown() override {
        group_->shut_down();
    }

    // FSDP2 and DDP ask for their buffers here, when told to.
    bool supportsTensorAlloc(c10::DeviceIndex /*device*/) override {
        return true;
    }

    at::Tensor allocateTensor(long count, at::TensorOptions options) override {
        if (!options.device().is_cpu()) // each release to the heap would have to wait for the GPU
            return at::empty({count}, options);
        return heap_tensor({count}, c10::typeMetaToScalarType(options.dtype()));
    }

  protected:
    WorkPtr batched(WorkPtr work) {
        if (work && coalescing_) {
            const std::lock_guard lock(batch_mutex_);
            batch_.push_back(work);
        }
        return work;
    }

    WorkPtr counted(WorkPtr work) {
        collectives_.fetch_add(1, std::memory_order_relaxed);
        return work;
    }

    template <typename Call>
    WorkPtr message(OpType type, const at::Tensor &tensor, int tag, const Call &call) {
        if (tag == sparse_tag)
            group_->claim_sparse_tag(TagUser::PROGRAM);
        return batched(issue(group_, {type, tensor}, call));
    }

    template <typename CallOptions, typename Call>
    WorkPtr collective(OpType type, at::TensorList results, const CallOptions &options,
                       const Call &call, std::optional<c10::Device> device = {}) {
        return counted(batched(
            issue(group_, {type, results, options.asyncOp, options.timeout, device}, call)));
    }

    // As with NCCL, ranks reach a barrier only when their current streams have.
    void catch_up_with_gpu(std::optional<c10::Device> named) {
        std::optional<c10::Device> device = group_->streams().device();
        if (!device)
            device = named && named->is_cuda() ? named : gpu_in_use();
        if (!device || group_->inherited())
            return;
        const c10::Stream stream = current_stream(*device);
        TORCH_CHECK(!is_capturing(stream), "symcoll: a barrier cannot be captured in a CUDA graph");
        const c10::Event reached = event_on(stream);
        group_->await_device(
            [&] { return reached.query() && group_->streams().collectives_done(); }, INT64_MAX);
    }

    const std::shared_ptr<Group> &group() const {
        return group_;
    }

  private:
    const std::shared_ptr<Group> group_;
    StorePtr store_;
    std::atomic<uint64_t> collectives_ = 0;
    std::atomic<bool> coalescing_ = false;
    std::mutex batch_mutex_;
    std::vector<WorkPtr> batch_;
};

} // namespace symcoll
