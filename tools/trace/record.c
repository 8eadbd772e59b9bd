#include "trace/record.h"

const uint64_t pf_weights[PF_TYPES] = {
    [PF_TYPE_LOAD] = PF_LOAD,
    [PF_TYPE_STORE] = PF_STORE,
    [2 ... 8] = PF_PREFETCH,
    [9] = PF_PREFETCH | PF_OF_CODE,
    [10 ... 16] = PF_FETCH,
    [27] = PF_PREFETCH,
    [PF_TYPE_UNFETCHED] = PF_UNFETCHED,
    [31] = PF_FETCH,
    [32 ... 34] = PF_PREFETCH,
    [35 ... 40] = PF_PREFETCH | PF_OF_CODE,
    [41 ... 46] = PF_PREFETCH,
    [PF_TYPE_ENCODING] = PF_IGNORED,
    [PF_TYPE_TAKEN... PF_TYPE_NOT_TAKEN] = PF_FETCH,
};
