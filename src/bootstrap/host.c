#include "bootstrap/host.h"

#include "base/small_file.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* This thread's: the main one may have ended, or be in another. */
void sc_mix_namespace(sc_address *address, const char *kind) {
    char path[48];
    snprintf(path, sizeof path, "/proc/thread-self/ns/%s", kind);
    struct stat facts;
    if (stat(path, &facts) == 0)
        sc_address_mix(address, &facts.st_ino, sizeof facts.st_ino);
}

uint64_t sc_host_key(void) {
    char kernel[256] = {0};
    if (sc_read_small_file("/proc/sys/kernel/random/boot_id", kernel, sizeof kernel) == 0)
        gethostname(kernel, sizeof kernel - 1);
    sc_address digest = {0};
    sc_address_mix_text(&digest, kernel);
    sc_mix_namespace(&digest, "net");
    return digest.name;
}
