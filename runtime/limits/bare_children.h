/* Children that are made without fork, so that none of its handlers run. */
#pragma once

/* In such a child: keeps it from writing to its parent's spool. The observer samples it. */
void pf_leave_parent(void);
