/* A CUDA runtime for the cards of cards.h. A kernel only takes time. */
#include "cards.h"

#include <stdlib.h>

static struct nvmlDevice_st *device;
static struct context *context;

int cudaSetDevice(int ordinal) {
    const char *entry = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1,2,3";
    for (; ordinal > 0; ordinal--)
        entry += strcspn(entry, ",") + 1;
    device = &devices()[strtol(entry + strcspn(entry, "0123456789"), NULL, 10)];
    context = &device->contexts[__atomic_fetch_add(&device->context_count, 1, __ATOMIC_SEQ_CST)];
    context->pid = getpid();
    return 0;
}

int cudaMalloc(void **place, size_t bytes) {
    (void)place;
    context->bytes += bytes;
    return 0;
}

void launch(double seconds) {
    const uint64_t now = now_ns();
    const uint64_t length_ns = (uint64_t)(seconds * 1e9);
    device->idle_from_ns = (device->idle_from_ns > now ? device->idle_from_ns : now) + length_ns;
    device->queued_ns += length_ns;
}

/* It spins, as CUDA does by default. */
int cudaDeviceSynchronize(void) {
    while (now_ns() < device->idle_from_ns)
        if (is_set("blocking", ""))
            usleep((useconds_t)((device->idle_from_ns - now_ns()) / 1000 % 1000000));
    return 0;
}
