/* A build without PMIx's headers. */
#include "bootstrap/pmix_client.h"

#include "base/error.h"

static symcoll_status refuse(void) {
    return sc_error(
        SYMCOLL_ERR_UNSUPPORTED,
        "symcoll was built without PMIx: install Debian's libpmix-dev, and build it again");
}

symcoll_status sc_pmix_load(char version[SC_PMIX_VERSION_BYTES]) {
    *version = '\0';
    return refuse();
}

symcoll_status sc_pmix_connect(int rank) {
    (void)rank;
    return refuse();
}

symcoll_status sc_pmix_share(const char *key, const char *text,
                             void (*meanwhile)(const char *key)) {
    (void)key, (void)text, (void)meanwhile;
    return refuse();
}

symcoll_status sc_pmix_fetch(int rank, const char *key, char **text) {
    (void)rank, (void)key, (void)text;
    return refuse();
}

void sc_pmix_sign_in(const char *key) {
    (void)key;
}

int sc_pmix_find_absent(const char *key, int size, bool (*still_wanted)(void)) {
    (void)key, (void)size, (void)still_wanted;
    return -1;
}
