/* kernels CASE [ARGUMENT]...: code whose name is hard to find. It is a library too, with -DNAME. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile long sink;

__attribute__((always_inline)) static inline void inner(double seconds) {
    for (const clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC); clock() < end;)
        for (long i = 0; i < 1000000; i++)
            sink = i; /* the inner line */
}

#ifdef NAME

KEEP static void NAME(void) {
    inner(0.2);
}

void enter(void) {
    NAME();
    sink = 0;
}

int tiny(int value) {
    return value + 1;
}

/* It is here because it may not run in the code that it moves. */
void move_to_anonymous_memory(char *start, size_t bytes) {
    char *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, start, bytes);
    if (mprotect(copy, bytes, PROT_READ | PROT_EXEC) != 0 ||
        mremap(copy, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
        abort();
}

#else

__attribute__((weak)) int tiny(int value);
__attribute__((weak)) void move_to_anonymous_memory(char *start, size_t bytes);
extern char _init[], etext[];

KEEP static void outer(double seconds) {
    inner(seconds);
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    if (strcmp(name, "stub") == 0)
        for (int i = 0; i < 100000000; i++)
            sink = tiny(i);
    for (int i = 2; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW);
        ((void (*)(void))dlsym(library, "enter"))();
        dlclose(library);
    }
    if (strcmp(name, "move") == 0) {
        char *start = _init - (size_t)_init % (size_t)getpagesize();
        move_to_anonymous_memory(start, (size_t)(etext - start + getpagesize() - 1) &
                                            -(size_t)getpagesize());
        outer(2.5); /* past the next look at its mappings */
    }
    if (!*name)
        outer(0.2);
    return 0;
}

#endif
