/* The processes that this one knows of. All of it is under the network's lock. */
#pragma once

#include "core/hosts.h"
#include "network/parcel.h"
#include "network/transport.h"

/* A process sends something in every second one of these. */
#define SC_BEAT_NS INT64_C(500000000)

/* Another process. The record is never freed. */
typedef struct sc_contact {
    uint64_t name;
    _Atomic sc_presence presence;
    void *address; /* NULL until a roster gives it */
    sc_endpoint *endpoint;
    uint64_t sent; /* sequence numbers */
    uint64_t farewell;
    uint64_t sent_by_last_beat;
    uint64_t confirmed;
    uint64_t received;
    uint64_t last_at_risk; /* of being lost if this process exits */
    int64_t heard_ns;      /* or later; until it has spoken, when it was first called */
    sc_parcels leaving;    /* which the transport still holds, or has yet to get */
    sc_parcels overtook;   /* which came before their turn */
    bool open;             /* the endpoint takes parcels */
    bool closed;           /* by the other end */
    struct sc_contact *next_opened;
    struct sc_contact *next_lost;
    LIST_ENTRY(sc_contact) in_bucket;
} sc_contact;

/* NULL if there is no memory. */
sc_contact *sc_contact_at(uint64_t name, const void *address, size_t address_bytes);

static inline bool sc_contact_in_use(const sc_contact *contact) {
    return (contact->sent > 0 || contact->received > 0) && contact->presence == SC_PRESENT;
}

bool sc_contact_heard_recently(const sc_contact *contact);

/* Visits those in use, but for the one with that name. True if every visit gave true. */
bool sc_contacts_visit(uint64_t except, bool (*visit)(sc_contact *contact));
