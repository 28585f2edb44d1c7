/* The heap's entry points. */
#include "core/turn.h"
#include "engines/cuda/loader.h"
#include "engines/cuda/nvshmem.h"
#include "engines/cuda/provider.h"
#include "engines/dry/provider.h"
#include "network/trim.h"
#include "window/window.h"

static symcoll_status provider_for(const char *function, int device, const sc_provider **provider) {
    SC_TRY(sc_check_device_number(function, device));
    *provider = &sc_host_provider;
    if (device == SYMCOLL_HOST)
        return SYMCOLL_OK;
    SC_TRY(sc_cuda_check_device(function, device));
    return sc_cuda_heap_provider(function, device, provider);
}

static symcoll_status refuse_foreign(const char *function, const void *pointer) {
    return sc_error(SYMCOLL_ERR_FOREIGN,
                    "%s: `pointer` (%p) is foreign: it is not from symcoll_alloc, or was freed",
                    function, pointer);
}

static symcoll_status allocate(const char *function, const sc_provider *provider, int device,
                               size_t bytes, void **pointer) {
    sc_block *block;
    symcoll_status status = sc_block_create(provider, device, bytes, &block);
    if (status == SYMCOLL_ERR_MEMORY) {
        sc_windows_reap();
        status = sc_block_create(provider, device, bytes, &block);
    }
    if (status != SYMCOLL_OK)
        return sc_error(status, "%s of %zu bytes: %s", function, bytes, symcoll_last_error());
    *pointer = sc_block_claim(block);
    return SYMCOLL_OK;
}

symcoll_status symcoll_alloc(int device, size_t bytes, void **pointer) {
    if (!pointer)
        return sc_null_argument("alloc", "pointer");
    const sc_provider *provider;
    SC_TRY(provider_for("alloc", device, &provider));
    return allocate("alloc", provider, device, bytes, pointer);
}

symcoll_status symcoll_dry_alloc(int device, size_t bytes, void **pointer) {
    if (!pointer)
        return sc_null_argument("dry_alloc", "pointer");
    SC_TRY(sc_check_device_number("dry_alloc", device));
    if (device > INT16_MAX)
        return sc_error(SYMCOLL_ERR_LIMIT, "dry_alloc: `device` is %d, over the limit of %d",
                        device, INT16_MAX);
    return allocate("dry_alloc", &sc_dry_provider, device, bytes, pointer);
}

symcoll_status symcoll_free(void *pointer) {
    if (!pointer)
        return SYMCOLL_OK;
    sc_process_lock();
    sc_block *block = sc_heap_find(pointer);
    bool claimed = block && block->claimed;
    size_t offset = claimed ? (size_t)((char *)pointer - block->base) : 0;
    bool inherited = !block && sc_heap_inherited(pointer);
    bool cached = claimed && !LIST_EMPTY(&block->windows);
    if (claimed && offset == 0)
        block->claimed = false;
    sc_process_unlock();
    if (!claimed)
        return inherited ? SYMCOLL_OK : refuse_foreign("free", pointer);
    if (offset != 0)
        return sc_error(SYMCOLL_ERR_ARGUMENT, "free: `pointer` lies %zu bytes into its allocation",
                        offset);
    if (cached)
        sc_windows_evict_block(block);
    sc_block_release(block);
    return SYMCOLL_OK;
}

symcoll_status symcoll_pointer_info(const void *pointer, void **base, size_t *bytes, int *device) {
    sc_process_lock();
    const sc_block *block = sc_heap_find(pointer);
    bool known = block && (block->claimed || block->lent);
    if (known && base)
        *base = block->base;
    if (known && bytes)
        *bytes = block->bytes;
    if (known && device)
        *device = sc_block_device(block);
    sc_process_unlock();
    return known ? SYMCOLL_OK : refuse_foreign("pointer_info", pointer);
}

symcoll_status symcoll_memory_usage(int device, size_t *allocated, size_t *committed) {
    SC_TRY(sc_check_device_number("memory_usage", device));
    sc_windows_reap();
    size_t in_use, held;
    sc_heap_usage(device, &in_use, &held);
    if (allocated)
        *allocated = in_use;
    if (committed)
        *committed = held;
    return SYMCOLL_OK;
}

symcoll_status symcoll_trim(void) {
    sc_windows_reap();
    sc_heap_trim();
    sc_network_trim();
    sc_cuda_settle();
    return SYMCOLL_OK;
}

symcoll_status symcoll_workspace(symcoll_group *group, int device, size_t bytes,
                                 symcoll_window **window) {
    SC_TRY(sc_group_check("workspace", group));
    if (!window)
        return sc_null_argument("workspace", "window");
    const sc_provider *provider = &sc_dry_provider;
    if (!group->dry || device <= SYMCOLL_HOST)
        SC_TRY(provider_for("workspace", device, &provider));
    SC_TRY(sc_failure_of_group(group));
    SC_TRY(sc_turn_take(group, "workspace"));
    symcoll_status status = sc_workspace_in_turn(group, provider, device, bytes, true, window);
    sc_turn_pass(group);
    return status;
}
