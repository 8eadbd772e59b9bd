/* beside_kernel CASE: two threads, of which one or both are mostly in the kernel, for 1.5 s. */
#include "spin.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

KEEP static void *compute(void *unused) {
    FOR_WALL_SECONDS(1.5) {
        BURN(0.005)
    }
    return unused;
}

KEEP static void *touch_pages(void *unused) {
    const size_t bytes = 1 << 20;
    FOR_WALL_SECONDS(1.5) {
        char *block = mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (size_t place = 0; place < bytes; place += 4096)
            ((volatile char *)block)[place] = 1;
        munmap(block, bytes);
    }
    return unused;
}

/* Its calls are so long that it may have no sample at all. */
KEEP static void *draw_noise(void *unused) {
    char noise[1 << 20];
    const int fd = open("/dev/urandom", O_RDONLY);
    FOR_WALL_SECONDS(1.5) if (read(fd, noise, sizeof noise) < 0) break;
    close(fd);
    return unused;
}

static void run_beside(void *(*other)(void *), void *(*own)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, other, NULL);
    own(NULL);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "after sleep") == 0)
        usleep(1500000);
    if (strcmp(name, "phases") == 0) {
        compute(NULL);
        run_beside(draw_noise, draw_noise);
    } else {
        run_beside(strcmp(name, "calls") == 0 ? draw_noise : touch_pages, compute);
    }
    return 0;
}
