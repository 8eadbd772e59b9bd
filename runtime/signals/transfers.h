/* A signal also ends a blocking transfer that has moved a part of its data, with no error. */
#pragma once

#include "signals/restart.h"

#include <stddef.h>

/* Moves what follows the first `moved` bytes, where the call would have. Returns the total. */
size_t pf_transfer_rest(const struct pf_blocking_call *call, const pf_argument *arguments,
                        size_t moved);
