/* The files in which the kernel reports, under /proc and /sys. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

/* As much of its text as fits, with a NUL; gives the length. One that cannot be read is empty. */
static inline size_t sc_read_small_file(const char *path, char *text, size_t capacity) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t bytes = file < 0 ? 0 : read(file, text, capacity - 1);
    if (file >= 0)
        close(file);
    size_t length = bytes > 0 ? (size_t)bytes : 0;
    text[length] = '\0';
    return length;
}
