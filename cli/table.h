/* Growing arrays and a map. Both end the command when memory runs out. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as {0}. Growing moves the items. */
#define ARRAY_OF(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count;                                                                            \
        uint32_t capacity;                                                                         \
    }

enum { MOST_ITEMS = 1 << 30 };

/* Adds an item that is yet to be filled, and gives its address. */
#define APPEND(array)                                                                              \
    ((array).items =                                                                               \
         make_room((array).items, (array).count, &(array).capacity, sizeof *(array).items),        \
     &(array).items[(array).count++])

void *grow_array(void *items, uint32_t *capacity, size_t item_bytes);

static inline void *make_room(void *items, uint32_t count, uint32_t *capacity, size_t item_bytes) {
    return items && count < *capacity ? items : grow_array(items, capacity, item_bytes);
}

#define NO_INDEX UINT32_MAX

/* From any key to an index. Starts as {0}. */
typedef struct index_map {
    struct map_entry *entries;
    size_t count;
    size_t capacity;
} index_map;

uint32_t map_find(const index_map *map, uint64_t key); /* or NO_INDEX */
/* Gives the key's index, which is `fresh` unless it had one. */
uint32_t map_add(index_map *map, uint64_t key, uint32_t fresh);
void map_clear(index_map *map);

/* `digest` may be a plain number too: a small change in it and one in `value` do not cancel out. */
static inline uint64_t stir(uint64_t digest, uint64_t value) {
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (digest * odd + value) * odd + 1;
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return mixed ^ mixed >> 32;
}

static inline uint64_t stir_text(uint64_t digest, const char *text) {
    for (; *text; text++)
        digest = stir(digest, (unsigned char)*text);
    return digest;
}
