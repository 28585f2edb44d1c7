/* What /proc says about the processes below this one. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool process_is_stopped(pid_t pid);
/* Whether it has begun to exit. Giving its memory back can then take seconds. */
bool process_is_dying(pid_t pid);

/* Children, grandchildren and so on. A subreaper keeps them all below itself. */
void signal_descendants(int signal_number);
/* Kills and reaps them all, or says after some seconds that it could not. */
void kill_descendants(void);
