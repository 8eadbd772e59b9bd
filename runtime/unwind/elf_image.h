/* What a loaded ELF file says of itself. Safe in a signal handler. */
#pragma once

#include "base/maps.h"
#include "spool/format.h"
#include "unwind/address_space.h"

struct pf_image {
    struct pf_module_record record; /* its addresses and build id */
    uintptr_t frame_index;          /* .eh_frame_hdr, or 0 */
    bool is_go;
};

/* One caller at a time. A jitdump passes for a binary whose `end` is 0. */
bool pf_image_read(struct pf_address_space *space, const struct pf_code_mapping *mapping,
                   struct pf_image *image);

/* A hash of a file's first bytes in memory, which hold its layout and build id; 0 if it is gone. */
uint64_t pf_image_fingerprint(struct pf_address_space *space, uintptr_t header);
