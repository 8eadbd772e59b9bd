/* calls TICKET [healthy]: a second in the kernel or asleep. Its twin does a little, and computes.
 */
#include "spin.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

KEEP static void await_licence(double seconds) {
    FOR_WALL_SECONDS(seconds) usleep(20000);
}

KEEP static void make_scratch(double seconds) {
    const size_t bytes = 16 << 20;
    FOR_WALL_SECONDS(seconds) {
        char *block = mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(block, bytes, MADV_NOHUGEPAGE);
        for (size_t place = 0; place < bytes; place += 4096)
            ((volatile char *)block)[place] = 1;
        munmap(block, bytes);
    }
}

KEEP static void draw_noise(double seconds) {
    static char noise[1 << 16];
    const int fd = open("/dev/urandom", O_RDONLY);
    FOR_WALL_SECONDS(seconds) if (read(fd, noise, sizeof noise) < 0) break;
    close(fd);
}

KEEP static void write_log(double seconds) {
    const int fd = open("log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    FOR_WALL_SECONDS(seconds) if (fd < 0 || write(fd, "step\n", 5) < 0 || fsync(fd) != 0) break;
    close(fd);
}

KEEP static void save_cells(double seconds) {
    unsigned number = 0;
    FOR_WALL_SECONDS(seconds) {
        char name[32];
        snprintf(name, sizeof name, "cell.%u", number++);
        close(open(name, O_WRONLY | O_CREAT, 0600));
        unlink(name);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(double);
    } tickets[] = {{"sleep", await_licence},
                   {"faults", make_scratch},
                   {"system", draw_noise},
                   {"fsync", write_log},
                   {"files", save_cells}};
    for (size_t i = 0; i < sizeof tickets / sizeof *tickets; i++)
        if (strcmp(argv[1], tickets[i].name) == 0)
            tickets[i].run(argc > 2 ? 0.05 : 1.2);
    BURN(argc > 2 ? 0.7 : 0.2)
    return 0;
}
