#include "sources/openmp/tasks.h"

#include "base/system.h"

enum { BITS = 8, PROBES = 16 };

static uintptr_t functions[1 << BITS];

// clang-format off
/* X of every number from 0x00 to 0xff. */
#define FOUR(X, p, a, b, c, d) X(p##a) X(p##b) X(p##c) X(p##d)
#define SIXTEEN(X, p)                                                                              \
    FOUR(X, p, 0, 1, 2, 3) FOUR(X, p, 4, 5, 6, 7) FOUR(X, p, 8, 9, a, b) FOUR(X, p, c, d, e, f)
#define SIXTY_FOUR(X, a, b, c, d) SIXTEEN(X, a) SIXTEEN(X, b) SIXTEEN(X, c) SIXTEEN(X, d)
#define EACH(X)                                                                                    \
    SIXTY_FOUR(X, 0x0, 0x1, 0x2, 0x3) SIXTY_FOUR(X, 0x4, 0x5, 0x6, 0x7)                            \
    SIXTY_FOUR(X, 0x8, 0x9, 0xa, 0xb) SIXTY_FOUR(X, 0xc, 0xd, 0xe, 0xf)
// clang-format on

#define THUNK(number)                                                                              \
    static void thunk_##number(void *data) {                                                       \
        pf_task_run((void (*)(void *))functions[number], data);                                    \
    }
EACH(THUNK)

/* A table would need as many relocations at every process's start. */
static uintptr_t thunk_at(uint8_t place) {
#define CASE(number)                                                                               \
    case number:                                                                                   \
        return (uintptr_t)thunk_##number;
    switch (place) {
        EACH(CASE)
    default:
        return 0;
    }
}

uintptr_t pf_task_thunk(uintptr_t function) {
    uint8_t place = (uint8_t)(pf_mix(function) >> (64 - BITS));
    for (int probe = 0; probe < PROBES; probe++, place++) {
        uintptr_t held = PF_LOAD(functions[place]);
        if ((!held && PF_SWAP_IF(functions[place], held, function)) || held == function)
            return thunk_at(place);
    }
    return function;
}
