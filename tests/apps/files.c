/* File calls whose numbers and sizes are known. */
#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static char block[1 << 20];

static void posix(void) {
    struct stat status;
    int fd = open("posix.dat", O_CREAT | O_RDWR, 0600);
    for (int i = 0; i < 10; i++)
        REQUIRE(write(fd, block, 1000) == 1000);
    REQUIRE(pwrite(fd, block, 100000, 10000) == 100000);
    REQUIRE(fsync(fd) == 0 && lseek(fd, 0, SEEK_SET) == 0 && fstat(fd, &status) == 0);
    REQUIRE(fstatat(fd, "", &status, AT_EMPTY_PATH) == 0);
    REQUIRE(read(fd, block, sizeof block) == 110000); /* fewer than were asked for */
    close(fd);

    /* The same descriptor, for one file and then another. */
    REQUIRE(open("first.dat", O_CREAT | O_WRONLY, 0600) == fd && write(fd, block, 3) == 3);
    int other = open("second.dat", O_CREAT | O_WRONLY, 0600);
    REQUIRE(dup2(other, fd) == fd && write(fd, block, 5) == 5);

    const char *volatile wild = (const char *)8;
    REQUIRE(openat(other, wild, O_RDONLY) == -1 && errno == EFAULT);
    REQUIRE(open("absent/file", O_RDONLY) == -1 && errno == ENOENT);
}

static void stdio(void) {
    FILE *file = fopen("text, 'quoted'.dat", "w+");
    REQUIRE(file != NULL);
    for (int i = 0; i < 4; i++)
        fprintf(file, "%d %.2f\n", 10 + i, 0.25 * i);
    fwrite(block, 4, 25, file);
    fseek(file, 0, SEEK_SET);
    char whole[8];
    char part[8];
    REQUIRE(fscanf(file, "%7s %7s\n", whole, part) == 2 && strcmp(part, "0.00") == 0);
    REQUIRE(fgets(block, 99, file) && strcmp(block, "11 0.25\n") == 0);
    REQUIRE(fread(block, 2, 500, file) == 58);
    fclose(file);
}

static void counted(char **arguments) {
    (void)arguments;
    posix();
    stdio();
}

/* 1 MiB in pieces of the argument's size, after a little work. */
static void pieces(char **arguments) {
    const size_t size = strtoul(arguments[0], NULL, 10);
    BURN(0.3);
    int fd = open("pieces.dat", O_CREAT | O_WRONLY, 0600);
    for (size_t done = 0; done < sizeof block; done += size)
        REQUIRE(write(fd, block, size) == (ssize_t)size);
}

/* More files than there is room to name. */
static void many(char **arguments) {
    for (long left = strtol(arguments[0], NULL, 10); left > 0; left--) {
        char name[32];
        snprintf(name, sizeof name, "%ld.dat", left);
        int fd = open(name, O_CREAT | O_WRONLY, 0600);
        REQUIRE(write(fd, block, 7) == 7 && close(fd) == 0 && unlink(name) == 0);
    }
}

MAIN(CASE(counted), CASE(pieces), CASE(many))
