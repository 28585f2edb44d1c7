/* The symmetric heap: a caching allocator for the memory of any provider. Its records live in
 * private memory, where no peer and no stray write to a buffer can reach them. */
#pragma once

#include "memory/provider.h"

enum { SC_HEAP_ALIGNMENT = 256 };

typedef struct sc_region sc_region;

/* One allocation. It lives until its last reference goes. */
typedef struct sc_block {
    char *base;
    size_t bytes; /* as asked for */
    sc_region *region;
    /* The rest is under the process lock. */
    unsigned references;
    bool claimed; /* a caller got it from symcoll_alloc, and has not freed it */
    bool lent;    /* a caller holds it as a workspace */
    struct sc_block *next_free;
    LIST_HEAD(, symcoll_window) windows; /* the rendezvous cache's entries on it */
} sc_block;

/* Whether the number can name a device. That one need not exist. */
symcoll_status sc_check_device_number(const char *function, int device);

/* The block has one reference. */
symcoll_status sc_block_create(const sc_provider *provider, int device, size_t bytes,
                               sc_block **block);
void sc_block_release(sc_block *block);
/* Hands the reference to a caller, who gets this pointer and gives it back with symcoll_free. */
void *sc_block_claim(sc_block *block);
const sc_provider *sc_block_provider(const sc_block *block);
int sc_block_device(const sc_block *block);
sc_location sc_block_location(const sc_block *block);

/* With the process lock held: the live block that `pointer` lies in, or NULL. */
sc_block *sc_heap_find(const void *pointer);
/* With the process lock held: whether it lies in memory that a forked parent allocated. */
bool sc_heap_inherited(const void *pointer);

/* Whether these bytes lie in the heap, and if so, where. */
bool sc_heap_locate(const void *pointer, size_t bytes, int *device, sc_location *location);

void sc_heap_trim(void);
void sc_heap_usage(int device, size_t *allocated, size_t *committed);
