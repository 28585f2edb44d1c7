/* A region is one extent, cut into equal slots: many for a small size, one for a large. Regions
 * with a free slot wait in a bin for their size. An empty region stays there too, as the cache,
 * until it is the oldest of too many bytes. */
#include "memory/heap.h"

#include "base/no_data.h"
#include "base/process.h"
#include "base/settings.h"
#include "memory/device_ranges.h"

#include <stdlib.h>
#include <string.h>

#define LARGEST_ALLOCATION ((size_t)1 << 56)
#define LARGEST_SIZE_STEP (2 * SC_MIB)

enum { BIN_COUNT = 64 };

struct sc_region {
    sc_extent extent;
    const sc_provider *provider;
    int device;
    unsigned generation;
    size_t slot_bytes;
    size_t slot_count;
    size_t slots_used;
    sc_block *free_blocks;
    LIST_ENTRY(sc_region) in_bin;
    TAILQ_ENTRY(sc_region) in_cache;
    sc_block blocks[];
};

static struct {
    sc_region **regions; /* by address */
    size_t region_count;
    size_t region_capacity;
    LIST_HEAD(, sc_region) bins[BIN_COUNT];
    TAILQ_HEAD(, sc_region) cache; /* oldest first */
    size_t cached_bytes;
    size_t cache_limit;
} heap = {.cache = TAILQ_HEAD_INITIALIZER(heap.cache)};

/* The child keeps the index, to know inherited pointers, and allocates from regions of its own. */
static void forget_free_space(void) {
    memset(heap.bins, 0, sizeof heap.bins);
    TAILQ_INIT(&heap.cache);
    heap.cached_bytes = 0;
}

static int bin_of(size_t slot_bytes) {
    return 63 - __builtin_clzll(slot_bytes);
}

/* Four sizes to each power of two, so at most a fifth of a slot is wasted. */
static size_t slot_bytes_for(size_t bytes) {
    bytes = sc_max(bytes, 1);
    size_t step = sc_min(((size_t)1 << bin_of(bytes)) / 4, LARGEST_SIZE_STEP);
    return sc_round_up(bytes, sc_max(step, SC_HEAP_ALIGNMENT));
}

/* The number of regions that begin at or before `pointer`. */
static size_t regions_up_to(const void *pointer) {
    size_t low = 0, high = heap.region_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)heap.regions[middle]->extent.base <= (uintptr_t)pointer)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static sc_region *region_of(const void *pointer, size_t *offset) {
    size_t count = regions_up_to(pointer);
    if (count == 0)
        return NULL;
    sc_region *region = heap.regions[count - 1];
    *offset = (uintptr_t)pointer - (uintptr_t)region->extent.base;
    return *offset < region->extent.bytes ? region : NULL;
}

static void enter_cache(sc_region *region) {
    if (region->extent.bytes > heap.cache_limit) /* it goes first, and alone */
        TAILQ_INSERT_HEAD(&heap.cache, region, in_cache);
    else
        TAILQ_INSERT_TAIL(&heap.cache, region, in_cache);
    heap.cached_bytes += region->extent.bytes;
}

static void leave_cache(sc_region *region) {
    TAILQ_REMOVE(&heap.cache, region, in_cache);
    heap.cached_bytes -= region->extent.bytes;
}

static bool add_region(sc_region *region) {
    if (heap.region_count == heap.region_capacity) {
        size_t capacity = sc_max(2 * heap.region_capacity, 16);
        sc_region **grown = reallocarray(heap.regions, capacity, sizeof(sc_region *));
        if (!grown)
            return false;
        heap.regions = grown;
        heap.region_capacity = capacity;
    }
    if (region->device != SYMCOLL_HOST &&
        !sc_device_range_add(region->extent.base, region->extent.bytes, region->device))
        return false;
    size_t at = regions_up_to(region->extent.base);
    memmove(heap.regions + at + 1, heap.regions + at,
            (heap.region_count++ - at) * sizeof(sc_region *));
    heap.regions[at] = region;
    LIST_INSERT_HEAD(&heap.bins[bin_of(region->slot_bytes)], region, in_bin);
    enter_cache(region);
    return true;
}

static void remove_region(sc_region *region) {
    leave_cache(region);
    LIST_REMOVE(region, in_bin);
    sc_device_range_remove(region->extent.base);
    size_t after = regions_up_to(region->extent.base);
    memmove(heap.regions + after - 1, heap.regions + after,
            (heap.region_count-- - after) * sizeof(sc_region *));
}

static void destroy_region(sc_region *region) {
    region->provider->destroy(region->device, &region->extent);
    free(region);
}

/* Called with the lock held, which it lets go of while memory goes back to the system. */
static void shrink_cache_to(size_t bytes) {
    while (heap.cached_bytes > bytes) {
        sc_region *oldest = TAILQ_FIRST(&heap.cache);
        remove_region(oldest);
        sc_process_unlock();
        destroy_region(oldest);
        sc_process_lock();
    }
}

void sc_heap_trim(void) {
    sc_process_lock();
    shrink_cache_to(0);
    sc_process_unlock();
}

static symcoll_status create_region(const sc_provider *provider, int device, size_t slot_bytes,
                                    sc_region **created) {
    size_t bytes = sc_round_up(slot_bytes, provider->granule);
    size_t slot_count = bytes / slot_bytes;
    sc_region *region = calloc(1, sizeof *region + slot_count * sizeof(sc_block));
    if (!region)
        return sc_out_of_memory("the heap's records");
    symcoll_status status = provider->create(device, bytes, &region->extent);
    if (status == SYMCOLL_ERR_MEMORY) {
        sc_heap_trim();
        status = provider->create(device, bytes, &region->extent);
    }
    if (status != SYMCOLL_OK) {
        free(region);
        return status;
    }
    region->provider = provider;
    region->device = device;
    region->generation = sc_generation;
    region->slot_bytes = slot_bytes;
    region->slot_count = slot_count;
    for (size_t slot = slot_count; slot-- > 0;) {
        region->blocks[slot] = (sc_block){.base = region->extent.base + slot * slot_bytes,
                                          .region = region,
                                          .next_free = region->free_blocks};
        region->free_blocks = &region->blocks[slot];
    }
    *created = region;
    return SYMCOLL_OK;
}

static sc_block *take_slot(const sc_provider *provider, int device, size_t bytes) {
    size_t slot_bytes = slot_bytes_for(bytes);
    sc_region *region = LIST_FIRST(&heap.bins[bin_of(slot_bytes)]);
    /* Large sizes are many, so one a little larger will do. */
    while (region &&
           (region->provider != provider || region->device != device ||
            region->slot_bytes < slot_bytes || region->slot_bytes > slot_bytes + slot_bytes / 8))
        region = LIST_NEXT(region, in_bin);
    if (!region)
        return NULL;
    if (region->slots_used++ == 0)
        leave_cache(region);
    sc_block *block = region->free_blocks;
    region->free_blocks = block->next_free;
    if (!region->free_blocks)
        LIST_REMOVE(region, in_bin);
    block->bytes = bytes;
    block->references = 1;
    return block;
}

static symcoll_status grow_and_take(const sc_provider *provider, int device, size_t bytes,
                                    sc_block **block) {
    static sc_fork_handler on_fork = {.in_child = forget_free_space};
    int64_t cache_limit;
    SC_TRY(sc_setting_number(SC_SETTING_CACHE_BYTES, 0, &cache_limit));
    sc_region *region;
    SC_TRY(create_region(provider, device, slot_bytes_for(bytes), &region));
    sc_process_lock();
    sc_on_fork(&on_fork);
    heap.cache_limit = (size_t)cache_limit;
    *block = add_region(region) ? take_slot(provider, device, bytes) : NULL;
    sc_process_unlock();
    if (*block)
        return SYMCOLL_OK;
    destroy_region(region);
    return sc_out_of_memory("the heap's records");
}

symcoll_status sc_check_device_number(const char *function, int device) {
    if (device < SYMCOLL_HOST)
        return sc_error(SYMCOLL_ERR_ARGUMENT,
                        "%s: `device` is %d, but must be SYMCOLL_HOST or a CUDA device's number",
                        function, device);
    return SYMCOLL_OK;
}

symcoll_status sc_block_create(const sc_provider *provider, int device, size_t bytes,
                               sc_block **block) {
    if (bytes > LARGEST_ALLOCATION)
        return sc_error(SYMCOLL_ERR_MEMORY, "no machine has that much memory");
    sc_process_lock();
    *block = take_slot(provider, device, bytes);
    sc_process_unlock();
    return *block ? SYMCOLL_OK : grow_and_take(provider, device, bytes, block);
}

void sc_block_release(sc_block *block) {
    if (!block)
        return;
    sc_region *region = block->region;
    sc_process_lock();
    if (--block->references == 0) {
        if (!region->free_blocks)
            LIST_INSERT_HEAD(&heap.bins[bin_of(region->slot_bytes)], region, in_bin);
        block->next_free = region->free_blocks;
        region->free_blocks = block;
        if (--region->slots_used == 0) {
            enter_cache(region);
            shrink_cache_to(heap.cache_limit);
        }
    }
    sc_process_unlock();
}

void *sc_block_claim(sc_block *block) {
    sc_process_lock();
    block->claimed = true;
    sc_process_unlock();
    return block->base;
}

const sc_provider *sc_block_provider(const sc_block *block) {
    return block->region->provider;
}

int sc_block_device(const sc_block *block) {
    return block->region->device;
}

static sc_location location_in(const sc_region *region, size_t offset) {
    return (sc_location){region->extent.key, offset, region->extent.base + offset};
}

sc_location sc_block_location(const sc_block *block) {
    return location_in(block->region, (size_t)(block->base - block->region->extent.base));
}

sc_block *sc_heap_find(const void *pointer) {
    size_t offset;
    sc_region *region = region_of(pointer, &offset);
    if (!region || region->generation != sc_generation ||
        offset / region->slot_bytes >= region->slot_count)
        return NULL;
    sc_block *block = &region->blocks[offset / region->slot_bytes];
    bool inside = offset % region->slot_bytes < sc_max(block->bytes, 1);
    return block->references > 0 && inside ? block : NULL;
}

bool sc_heap_inherited(const void *pointer) {
    size_t offset;
    sc_region *region = region_of(pointer, &offset);
    return region && region->generation != sc_generation;
}

bool sc_heap_locate(const void *pointer, size_t bytes, int *device, sc_location *location) {
    sc_process_lock();
    size_t offset;
    sc_region *region = region_of(pointer, &offset);
    bool found =
        region && region->generation == sc_generation && bytes <= region->extent.bytes - offset;
    if (found) {
        *device = region->device;
        *location = location_in(region, offset);
    }
    sc_process_unlock();
    return found;
}

void sc_heap_usage(int device, size_t *allocated, size_t *committed) {
    *allocated = *committed = 0;
    sc_process_lock();
    for (size_t index = 0; index < heap.region_count; index++) {
        const sc_region *region = heap.regions[index];
        if (region->device != device || region->generation != sc_generation ||
            sc_has_no_data(region->extent.base))
            continue;
        *committed += region->extent.bytes;
        for (size_t slot = 0; slot < region->slot_count; slot++)
            if (region->blocks[slot].references > 0)
                *allocated += region->blocks[slot].bytes;
    }
    sc_process_unlock();
}
