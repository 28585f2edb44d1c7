/* What every part of the command needs: messages, memory and the time. Unlike the library, a
 * command may exit, so failures that nobody could handle end it here. */
#pragma once

#include <symcoll.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* One line on stderr, in one write, so that the lines of several ranks do not mix. */
PRINTF_LIKE(1) void say(const char *format, ...);
PRINTF_LIKE(1) _Noreturn void fail(const char *format, ...);
_Noreturn void fail_with_errno(const char *what);

/* Fails with the library's message. */
static inline void must(symcoll_status status) {
    if (status != SYMCOLL_OK)
        fail("%s", symcoll_last_error());
}

/* Zeroed, and never NULL. */
void *allocate_array(size_t count, size_t element_bytes);

/* On a clock that all processes of the host share. */
double seconds_now(void);
