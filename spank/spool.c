/* Runs as root, in the spool's root. Only root may write there, so no user can plant a link. */
#include "plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

int spool_open_root(const struct pf_config *config, char error[PF_MESSAGE_MAX]) {
    if (mkdir(config->spool, 0755) == 0)
        chmod(config->spool, 0755);
    int root = open(config->spool, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    const bool opened = root >= 0 && fstat(root, &status) == 0;
    if (opened && status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH)))
        return root;
    snprintf(error, PF_MESSAGE_MAX,
             "cannot use the spool %.200s: %s. It must be a folder of root's, with mode 755.",
             config->spool, opened ? "others can write to it" : strerror(errno));
    if (root >= 0)
        close(root);
    return -1;
}

/* A letter for each step, in a file for each day. The 1 in its name is the format's version. */
void spool_tally(const struct pf_config *config, enum outcome outcome) {
    char error[PF_MESSAGE_MAX];
    int root = outcome ? spool_open_root(config, error) : -1;
    if (root < 0)
        return;
    char name[32];
    snprintf(name, sizeof name, "tally.1.%lld", (long long)time(NULL) / (24LL * 3600));
    int fd = openat(root, name, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd >= 0) {
        fchmod(fd, 0644);
        dprintf(fd, "%c", outcome);
        close(fd);
    }
    close(root);
}

/*
 * Each collector on the node locks a byte of one file for as long as it lives, so that they cannot
 * pile up behind a store that hangs. perflow.collect.turns has the bytes for those that work.
 */
int spool_take_place(const struct pf_config *config) {
    enum { PLACES_PER_COLLECTOR = 9 };
    char error[PF_MESSAGE_MAX];
    const int root = spool_open_root(config, error);
    if (root < 0)
        return -1;
    const int fd = openat(root, "collectors.lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
    close(root);
    if (fd < 0) /* The disk is full. No step can start there until a collector has made room. */
        return memfd_create("collectors.lock", 0);
    for (uint64_t place = 0; place < PLACES_PER_COLLECTOR * config->collectors; place++) {
        struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)place, .l_len = 1};
        if (fcntl(fd, F_OFD_SETLK, &byte) == 0)
            return fd;
    }
    close(fd);
    return -1;
}
