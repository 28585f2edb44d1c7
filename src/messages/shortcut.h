/* The quick way for a small blocking message on this host. */
#pragma once

#include "core/call.h"
#include "messages/mailbox.h"

/* False if it has done nothing, and the message needs a transfer. It uses up some of `spins`. */
bool sc_message_shortcut(sc_mailbox *mailbox, const sc_call *call, int *spins);
