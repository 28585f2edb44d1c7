#include "tensor/tensor.h"

#include "base/options.h"
#include "engines/cuda/provider.h"
#include "memory/heap.h"
#include "tensor/registry.h"

#include <stdlib.h>

static symcoll_status check_description(const char *function, int device, symcoll_type type,
                                        const symcoll_shape *shape, symcoll_tensor **tensor) {
    if (!tensor)
        return sc_null_argument(function, "tensor");
    SC_TRY(sc_check_device_number(function, device));
    SC_TRY(sc_check_type(function, type));
    return sc_shape_check(function, "shape", shape);
}

/* It has no memory yet. */
static symcoll_status new_storage(int device, symcoll_type type, const symcoll_shape *shape,
                                  const int64_t *strides, sc_storage **created) {
    sc_storage *storage = malloc(sizeof *storage);
    if (!storage)
        return sc_out_of_memory("a tensor");
    *storage = (sc_storage){
        .whole = {.info = {sizeof(symcoll_tensor_info), .type = type, .device = device},
                  .storage = storage,
                  .holds = 1},
        .references = 1,
        .generation = sc_generation};
    sc_layout_set(&storage->whole.info, shape, strides);
    *created = storage;
    return SYMCOLL_OK;
}

static bool place(sc_storage *storage, void *data) {
    symcoll_tensor *whole = &storage->whole;
    whole->info.data = data;
    if (whole->info.count > 0)
        return sc_layout_span(&whole->info, &whole->span);
    /* No other tensor has this address. */
    whole->span = (sc_range){(uintptr_t)storage, (uintptr_t)storage + 1};
    return true;
}

static symcoll_status allocate_locally(int device, size_t bytes, void **memory) {
    if (device == SYMCOLL_HOST)
        return symcoll_alloc(device, bytes, memory);
    sc_block *block;
    SC_TRY(sc_block_create(&sc_cuda_provider, device, bytes, &block));
    *memory = sc_block_claim(block);
    return SYMCOLL_OK;
}

symcoll_status sc_tensor_allocate(const char *function, int device, size_t bytes, void **memory) {
    return sc_in_context(function, allocate_locally(device, bytes, memory));
}

static symcoll_status create(const char *function, symcoll_status (*allocate)(int, size_t, void **),
                             int device, symcoll_type type, const symcoll_shape *shape,
                             symcoll_tensor **tensor) {
    sc_storage *storage;
    SC_TRY(new_storage(device, type, shape, NULL, &storage));
    size_t bytes = sc_layout_bytes(&storage->whole.info);
    symcoll_status status = sc_in_context(function, allocate(device, bytes, &storage->allocation));
    if (status != SYMCOLL_OK) {
        free(storage);
        return status;
    }
    place(storage, storage->allocation);
    *tensor = &storage->whole;
    return SYMCOLL_OK;
}

symcoll_status sc_tensor_create(const char *function, int device, symcoll_type type,
                                const symcoll_shape *shape, symcoll_tensor **tensor) {
    return create(function, allocate_locally, device, type, shape, tensor);
}

symcoll_status sc_tensor_create_without_data(int device, symcoll_type type,
                                             const symcoll_shape *shape, symcoll_tensor **tensor) {
    return create(NULL, symcoll_dry_alloc, device, type, shape, tensor);
}

symcoll_status symcoll_tensor_create(int device, symcoll_type type, const symcoll_shape *shape,
                                     symcoll_tensor **tensor) {
    SC_TRY(check_description("tensor_create", device, type, shape, tensor));
    return create("tensor_create", symcoll_alloc, device, type, shape, tensor);
}

static symcoll_status check_data(const char *function, const void *data, symcoll_type type) {
    if (!data)
        return sc_null_argument(function, "data");
    if ((uintptr_t)data % sc_types[type].alignment != 0)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `data` is not aligned to the %d bytes that %s needs", function,
                        sc_types[type].alignment, sc_types[type].name);
    return SYMCOLL_OK;
}

symcoll_status sc_tensor_wrap(const char *function, void *data, int device, symcoll_type type,
                              const symcoll_shape *shape, const symcoll_wrap_opts *opts,
                              symcoll_tensor **tensor) {
    SC_TRY(check_description(function, device, type, shape, tensor));
    if (sc_shape_count(shape, 0) > 0)
        SC_TRY(check_data(function, data, type));
    sc_storage *storage;
    SC_TRY(new_storage(device, type, shape, opts->strides, &storage));
    if (!place(storage, data)) {
        free(storage);
        return sc_error(SYMCOLL_ERR_ARGUMENT, "%s: `strides` reach outside the address space",
                        function);
    }
    storage->whole.info.read_only = opts->read_only != 0;
    storage->deleter = opts->deleter;
    storage->context = opts->context;
    *tensor = &storage->whole;
    return SYMCOLL_OK;
}

symcoll_status symcoll_tensor_wrap(void *data, int device, symcoll_type type,
                                   const symcoll_shape *shape, const symcoll_wrap_opts *opts,
                                   symcoll_tensor **tensor) {
    symcoll_wrap_opts known;
    SC_TRY(sc_read_options("tensor_wrap", opts, &known, sizeof known));
    return sc_tensor_wrap("tensor_wrap", data, device, type, shape, &known, tensor);
}

static bool was_last(atomic_size_t *count) {
    /* Only a holder can add to a count, so the only holder need not change it. */
    return atomic_load_explicit(count, memory_order_acquire) == 1 ||
           atomic_fetch_sub_explicit(count, 1, memory_order_acq_rel) == 1;
}

void sc_tensor_let_go(symcoll_tensor *tensor) {
    sc_storage *storage = tensor->storage;
    if (!was_last(&tensor->holds))
        return;
    if (tensor != &storage->whole) {
        free(tensor);
        if (!was_last(&storage->whole.holds))
            return;
    }
    if (storage->deleter) {
        sc_callback_enter();
        storage->deleter(storage->context);
        sc_callback_leave();
    }
    symcoll_free(storage->allocation);
    free(storage);
}

symcoll_status symcoll_tensor_retain(symcoll_tensor *tensor) {
    if (!tensor)
        return sc_null_argument("tensor_retain", "tensor");
    atomic_fetch_add_explicit(&tensor->storage->references, 1, memory_order_relaxed);
    sc_tensor_hold(tensor);
    return SYMCOLL_OK;
}

symcoll_status symcoll_tensor_release(symcoll_tensor *tensor) {
    if (!tensor || sc_tensor_inherited(tensor))
        return SYMCOLL_OK;
    if (was_last(&tensor->storage->references))
        sc_registry_drop(tensor->storage);
    sc_tensor_let_go(tensor);
    return SYMCOLL_OK;
}

const symcoll_tensor_info *symcoll_tensor_describe(const symcoll_tensor *tensor) {
    return tensor ? &tensor->info : NULL;
}
