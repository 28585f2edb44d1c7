/* An anchor is a reading of both clocks, and the rate comes from the last two. A time is worked out
 * for at most as long after an anchor as lay between those, so the error is about that of a
 * reading. Should the counter jump, as in a suspend, that costs at most one such stretch: any tick
 * outside it asks the kernel. */
#include "trace/clock.h"

#include "base/small_file.h"
#include "base/wait.h"

#include <string.h>

#define STRETCH_NS INT64_C(1000000)
#define SLOWEST_READING_NS 1000 /* beyond it, the thread was interrupted between the two clocks */

/* The kernel uses the counter only if it runs evenly, and alike on all processors. */
void sc_clock_start(sc_clock *clock) {
    char source[32];
    sc_read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                       sizeof source);
    *clock = (sc_clock){.has_counter = strcmp(source, "tsc\n") == 0 ||
                                       strcmp(source, "arch_sys_counter\n") == 0};
}

int64_t sc_clock_ask_kernel(sc_clock *clock) {
    int64_t now = sc_now_ns(), elapsed_ns = now - clock->anchor_ns;
    if (!clock->has_counter || elapsed_ns < STRETCH_NS)
        return now;
    uint64_t ticks = sc_ticks(), elapsed_ticks = ticks - clock->anchor_ticks;
    int64_t after = sc_now_ns();
    if (after - now > SLOWEST_READING_NS)
        return after;
    bool has_rate = clock->anchor_ns != 0 && ticks > clock->anchor_ticks;
    double tick_ns = has_rate ? (double)elapsed_ns / (double)elapsed_ticks : 0;
    has_rate &= tick_ns > 0.01 && tick_ns < 1000;
    clock->rate = has_rate ? (uint64_t)(tick_ns * 0x1p32) : 0;
    clock->trusted_ticks = has_rate ? (uint64_t)((double)STRETCH_NS / tick_ns) : 0;
    clock->anchor_ticks = ticks;
    return clock->anchor_ns = now;
}
