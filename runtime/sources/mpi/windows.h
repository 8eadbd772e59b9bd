/*
 * Chooses the operations that keep a record, once there are more than the spool holds.
 *
 * Unix time is cut into periods, and the first operations of each are its window. A period is a
 * power of two, which doubles as the run goes on. So all ranks have their windows at the same
 * times with no message, and a window of a doubled period needs only what its halves have kept.
 */
#pragma once

#include "sources/mpi/records.h"

/* Numbers `event`, and stores all of it but its kind. NULL if it gets no record. */
struct pf_mpi_event *pf_windows_add(enum pf_post_kind kind, struct pf_mpi_event event);
