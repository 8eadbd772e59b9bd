/* The spool's records of file calls. spool/format.h has the rules for these. */
#pragma once

#include "spool/format.h"

enum pf_file_call {
    PF_FILE_READ = 0,
    PF_FILE_WRITE = 1,
    PF_FILE_OPEN = 2,
    PF_FILE_CLOSE = 3,
    PF_FILE_SEEK = 4,
    PF_FILE_STAT = 5,
    PF_FILE_SYNC = 6,
    PF_FILE_CHANGE = 7, /* of a name, a size or a mode */
};

/* With `io`: a file, through POSIX calls or through stdio. The arrays are by pf_file_call. */
struct pf_file {
    uint64_t calls[8];
    uint64_t ticks[8];
    uint64_t bytes[2];
    uint64_t sizes[24]; /* reads, then writes: of up to 4 bytes, 16, 64 and so on, and larger */
    uint64_t hash;      /* of the path, which the writer finds it by */
    uint32_t path;      /* none for those that found no room */
    uint32_t is_stdio;
    uint32_t next;
    uint32_t padding;
};
