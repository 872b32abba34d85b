/* The thread that copies waiting spans to the spool, and removes them from it. */
#pragma once

#include "backlog_state.h"

/* Opens the spool, queues what an earlier run left in it, and starts the thread. The thread ends
 * once the backlog has stopped sending. False if threads ran out. */
MUST_CHECK bool spooler_start(struct backlog *backlog, struct data_dir *dir);
