/*
 * From glibc 2.33 these are functions of libc's, and a plugin that called them would not load under
 * an older one. Before that, glibc's own headers and libc_nonshared.a define them.
 */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if __GLIBC_PREREQ(2, 33)
#define OWN __attribute__((visibility("hidden")))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
OWN int fstatat(int folder, const char *path, struct stat *status, int flags) {
    return (int)syscall(SYS_newfstatat, folder, path, status, flags);
}

OWN int stat(const char *path, struct stat *status) {
    return fstatat(AT_FDCWD, path, status, 0);
}

OWN int fstat(int fd, struct stat *status) {
    return (int)syscall(SYS_fstat, fd, status);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
#endif
