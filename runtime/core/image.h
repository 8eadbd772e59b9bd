/* What a loaded ELF file says of itself. Safe in a signal handler. */
#pragma once

#include "core/maps.h"
#include "spool/format.h"

/* Fills in the addresses and build id, and finds .eh_frame_hdr (0 for none). One caller at a time.
 */
bool pf_image_read(const struct pf_code_mapping *mapping, struct pf_module_record *record,
                   uintptr_t *frame_index);

/* A hash of a file's first bytes in memory, which hold its layout and build id; 0 if it is gone. */
uint64_t pf_image_fingerprint(uintptr_t header);
