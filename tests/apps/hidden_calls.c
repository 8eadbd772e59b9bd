/* hidden_calls CASE: moves bytes or takes memory by the less usual calls. With -DPLUGIN, a library.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

enum { MIB = 1 << 20 };

void *volatile held;

#ifdef PLUGIN

void take_over(void *block) {
    free(block);
    held = malloc(3UL * MIB);
}

#else

KEEP static void hand_over(void) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW | RTLD_DEEPBIND);
    ((void (*)(void *))dlsym(plugin, "take_over"))(malloc(MIB));
    held = NULL;
}

KEEP static void by_pvalloc(void) {
    held = pvalloc(2UL * MIB);
}

/* The second call covers the first's pages again. */
KEEP static void by_mprotect(void) {
    char *space = mmap(NULL, 64UL * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(space + MIB, MIB, PROT_READ | PROT_WRITE);
    mprotect(space, 4UL * MIB, PROT_READ | PROT_WRITE);
    held = space;
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    char word[16];
    int (*volatile next)(void) = getchar;
    if (strcmp(name, "heap") == 0) {
        hand_over();
        by_pvalloc();
        by_mprotect();
    }
    while (strcmp(name, "scanf") == 0 && scanf("%15s", word) == 1)
        ;
    for (int letter; strcmp(name, "ungetc") == 0 && (letter = next()) != EOF; next())
        ungetc(letter, stdin);
    if (strcmp(name, "copy") == 0)
        return copy_file_range(0, NULL, creat("copy", 0600), NULL, 100, 0) != 100 ||
               sendfile(creat("sent", 0600), 0, NULL, MIB) <= 0;
    if (strcmp(name, "bare") == 0) {
        static char bytes[16 * MIB];
        return syscall(SYS_write, creat("bare", 0600), bytes, sizeof bytes) != sizeof bytes;
    }
    return 0;
}

#endif
