/* Trace files, read as src/trace/format.h says and apart from the command's reader. */
#pragma once

#include "trace/format.h"

typedef struct stored {
    sc_trace_header header;
    size_t file_bytes;
    char *file;
    const sc_trace_record **records;
    size_t count;
} stored;

/* The number of trace files in a folder whose names match the pattern. */
size_t count_traces(const char *folder, const char *pattern);
/* The only file of that rank. Fails the test if it is not well-formed. */
stored read_trace(const char *folder, int rank);
void free_trace(stored *trace);

/* The record of that kind which has `skipped` others before it, or NULL; the last if that is -1. */
const void *find_record(const stored *trace, sc_trace_kind kind, int skipped);
