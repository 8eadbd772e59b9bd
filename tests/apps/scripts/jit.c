/* jit map|dump|none runs a copy of a loop that is in no file, and names it in that way. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
static const char loop[] = "\x48\xff\xcf\x75\xfb\xc3"; /* dec %rdi; jnz; ret */
#else
static const char loop[] = "\x00\x04\x00\xf1\xe1\xff\xff\x54\xc0\x03\x5f\xd6"; /* subs; b.ne; ret */
#endif

static void write_jitdump(uint64_t code) {
    struct {
        uint32_t header[10], kind, bytes;
        uint64_t time, pid_and_tid, address[2], size, index;
        char name[24];
    } file = {{0x4a695444, 1, 40},  0, 80, 0, 0, {code, code}, sizeof loop, 0,
              "julia_count_down_71"};
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    const int fd = open(path, O_RDWR | O_CREAT, 0600);
    if (write(fd, &file, sizeof file) > 0)
        (void)!mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
}

static void write_map(uint64_t code) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    if (!map)
        return;
    fprintf(map, "%lx %zx count_down\n", code, sizeof loop);
    fclose(map);
    puts(path);
}

__attribute__((noinline)) static void enter(void (*count_down)(long)) {
    while (clock() < CLOCKS_PER_SEC / 2)
        count_down(1000000);
}

int main(int argc, char **argv) {
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (argc < 2 || code == MAP_FAILED)
        return 1;
    memcpy(code, loop, sizeof loop);
    __builtin___clear_cache(code, code + sizeof loop);
    if (strcmp(argv[1], "map") == 0)
        write_map((uint64_t)code);
    else if (strcmp(argv[1], "dump") == 0)
        write_jitdump((uint64_t)code);
    enter((void (*)(long))code);
    return 0;
}
