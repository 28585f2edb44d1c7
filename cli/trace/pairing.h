/* Finding the meeting of each call, as a rank's file is read. The first reading of a file makes the
 * series and meetings that the ledger still lacks. */
#pragma once

#include "trace/ledger.h"

/* Where a rank stands at one end of a series, or as a member. */
typedef struct position {
    uint64_t count; /* of its calls */
    uint32_t latest_meeting;
} position;

/* One reading of one file. */
typedef struct reading {
    ledger *book;
    rank_reader reader;
    bool first;
    index_map position_by_end;
    ARRAY_OF(position) positions;
} reading;

void begin_reading(reading *pass, ledger *book, rank_file *file);
/* For each call that `pass->reader` gives, in order. NO_INDEX if it has no meeting. */
uint32_t meeting_of(reading *pass, const trace_event *event);
void end_reading(reading *pass);
