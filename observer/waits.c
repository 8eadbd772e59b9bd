/* What a sleeping thread waits in, from its system call and that call's descriptor. */
#include "maps.h"
#include "observer.h"

#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { MOST_POLLED = 8 };

/* The kernel's own name for the wait. Yama does not restrict it, but it differs between releases.
 */
enum pf_wall_kind wait_by_channel(const struct thread *thread) {
    static const struct {
        const char *part;
        enum pf_wall_kind kind;
    } channels[] = {
        {"futex", PF_WALL_LOCK},    {"lock_inode", PF_WALL_LOCK}, {"sem", PF_WALL_LOCK},
        {"pipe", PF_WALL_PIPE},     {"partner", PF_WALL_PIPE},    {"nanosleep", PF_WALL_TIMER},
        {"do_wait", PF_WALL_CHILD}, {"poll", PF_WALL_POLL},       {"select", PF_WALL_POLL},
        {"unix_", PF_WALL_SOCKET},  {"sk_", PF_WALL_SOCKET},      {"inet_", PF_WALL_SOCKET},
        {"sig", PF_WALL_SIGNAL},    {"pause", PF_WALL_SIGNAL},    {"folio", PF_WALL_FILE},
        {"page", PF_WALL_FILE},     {"nfs", PF_WALL_FILE},        {"rpc", PF_WALL_FILE},
    };
    const char *channel = proc_read(NULL, thread->process->folder, thread->tid, "wchan");
    for (size_t i = 0; channel && i < sizeof channels / sizeof *channels; i++)
        if (strstr(channel, channels[i].part))
            return channels[i].kind;
    return PF_WALL_OTHER;
}

/* Only the link is read. Asking for the file's type could go to a file server that hangs. */
static enum pf_wall_kind kind_of_descriptor(const struct thread *thread, uint64_t fd) {
    char name[32];
    char target[16] = "";
    snprintf(name, sizeof name, "fd/%u", (unsigned)fd);
    pf_syscall(readlinkat, thread->process->folder, name, target, sizeof target - 1);
    if (pf_after(target, "socket:"))
        return PF_WALL_SOCKET;
    if (pf_after(target, "pipe:") || pf_after(target, "/dev/pts/") || pf_after(target, "/dev/tty"))
        return PF_WALL_PIPE;
    if (target[0] == '/')
        return wait_by_channel(thread) == PF_WALL_PIPE ? PF_WALL_PIPE : PF_WALL_FILE;
    return pf_after(target, "anon_inode:[tim") ? PF_WALL_TIMER : PF_WALL_POLL;
}

/* Of several descriptors, a socket is the likeliest to be what the thread is there for. */
static enum pf_wall_kind likelier(enum pf_wall_kind a, enum pf_wall_kind b) {
    return a == PF_WALL_SOCKET || (a == PF_WALL_PIPE && b != PF_WALL_SOCKET) ? a : b;
}

static enum pf_wall_kind kind_of_poll(const struct thread *thread) {
    struct pollfd polled[MOST_POLLED];
    const size_t count = pf_min((unsigned)thread->call.arguments[1], MOST_POLLED);
    enum pf_wall_kind kind = count ? PF_WALL_POLL : PF_WALL_TIMER;
    if (count && read_live(thread, polled, thread->call.arguments[0], count * sizeof *polled))
        for (size_t i = 0; i < count; i++)
            kind = polled[i].fd < 0
                       ? kind
                       : likelier(kind, kind_of_descriptor(thread, (unsigned)polled[i].fd));
    return kind;
}

/* The first argument is one more than the highest descriptor, which is nearly always in a set. */
static enum pf_wall_kind kind_of_select(const struct thread *thread) {
    const uint64_t *arguments = thread->call.arguments;
    if ((int)arguments[0] <= 0 || !(arguments[1] | arguments[2] | arguments[3]))
        return PF_WALL_TIMER;
    return likelier(kind_of_descriptor(thread, arguments[0] - 1), PF_WALL_POLL);
}

// clang-format off
enum pf_wall_kind wait_of(const struct thread *thread) {
    switch (thread->call.number) {
    case -1:
        return PF_WALL_PAGING;
    case SYS_futex: case SYS_flock: case SYS_fcntl: case SYS_semop: case SYS_semtimedop:
        return PF_WALL_LOCK;
    case SYS_nanosleep: case SYS_clock_nanosleep:
        return PF_WALL_TIMER;
    case SYS_wait4: case SYS_waitid: case SYS_clone:
        return PF_WALL_CHILD;
    case SYS_rt_sigsuspend: case SYS_rt_sigtimedwait:
        return PF_WALL_SIGNAL;
    case SYS_accept: case SYS_accept4: case SYS_connect: case SYS_recvfrom: case SYS_recvmsg:
    case SYS_recvmmsg: case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg:
        return PF_WALL_SOCKET;
    case SYS_read: case SYS_readv: case SYS_write: case SYS_writev: case SYS_sendfile:
    case SYS_splice:
        return kind_of_descriptor(thread, thread->call.arguments[0]);
    case SYS_pread64: case SYS_preadv: case SYS_pwrite64: case SYS_pwritev: case SYS_fsync:
    case SYS_fdatasync: case SYS_sync: case SYS_syncfs: case SYS_msync: case SYS_sync_file_range:
    case SYS_close: case SYS_fstat: case SYS_newfstatat: case SYS_getdents64: case SYS_unlinkat:
    case SYS_renameat: case SYS_mkdirat: case SYS_ftruncate: case SYS_fallocate:
    case SYS_faccessat: case SYS_readlinkat: case SYS_io_getevents: case SYS_execve:
        return PF_WALL_FILE;
    case SYS_openat:
        return wait_by_channel(thread) == PF_WALL_PIPE ? PF_WALL_PIPE : PF_WALL_FILE;
    case SYS_ppoll:
        return kind_of_poll(thread);
    case SYS_pselect6:
        return kind_of_select(thread);
    case SYS_epoll_pwait:
        return PF_WALL_POLL;
#ifdef __x86_64__
    case SYS_poll:
        return kind_of_poll(thread);
    case SYS_select:
        return kind_of_select(thread);
    case SYS_vfork:
        return PF_WALL_CHILD;
    case SYS_open: case SYS_stat: case SYS_lstat: case SYS_unlink: case SYS_rename: case SYS_mkdir:
    case SYS_access:
        return PF_WALL_FILE;
#endif
    default:
        return wait_by_channel(thread);
    }
}
// clang-format on

/* glibc's pthread_join waits on a word that holds the thread's id. A lock's word holds 0, 1 or 2.
 */
int wait_joined_thread(const struct thread *thread) {
    const uint64_t *arguments = thread->call.arguments;
    const int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    const bool is_wait = thread->call.pc && thread->call.number == SYS_futex &&
                         (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
    return is_wait && (int)arguments[2] > 2 ? (int)arguments[2] : 0;
}
