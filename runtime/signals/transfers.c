/* Runs in a signal handler: the runtime's, or the program's. */
#include "signals/transfers.h"

#include "base/objects.h"
#include "base/system.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

static bool is_stream(int socket) {
    int type = 0;
    pf_syscall(getsockopt, socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM;
}

/* /dev/zero, /dev/urandom and their like, which fill any buffer. */
static bool is_memory_device(int fd) {
    struct stat status;
    return pf_syscall(fstat, fd, &status) == 0 && S_ISCHR(status.st_mode) &&
           status.st_rdev >> 8 == 1;
}

/* The function that moves more. NULL where a short transfer is the call's usual answer. */
static void *continuation(const struct pf_blocking_call *call, int fd, pf_argument flags) {
    switch (call->transfer) {
    case PF_WRITES:
        return PF_NEXT("write");
    case PF_SENDS:
        return PF_NEXT("send");
    case PF_RECEIVES:
        return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && is_stream(fd) ? PF_NEXT("recv")
                                                                                  : NULL;
    case PF_READS:
        return is_memory_device(fd) ? PF_NEXT("read") : NULL;
    default:
        return PF_NEXT("getrandom");
    }
}

static unsigned buffer_place(const struct pf_blocking_call *call) {
    return call->transfer == PF_GETS_RANDOM ? 1 : 2;
}

/* Returns the bytes moved. They are fewer than asked only if something other than us ended it. */
static size_t move(const struct pf_blocking_call *call, void *function, pf_argument fd,
                   pf_argument flags, struct iovec part) {
    size_t moved = 0;
    struct pf_blocked blocked = {
        &(struct pf_blocking_call){0}, function, {PF_NOT_BY_NUMBER, fd}, .was_cut = true};
    while (blocked.was_cut && moved < part.iov_len) {
        pf_argument *buffer = &blocked.arguments[buffer_place(call)];
        buffer[0] = (pf_argument)part.iov_base + moved;
        buffer[1] = part.iov_len - moved;
        buffer[2] = flags;
        pf_blocked_attempt(&blocked);
        pf_blocked_repeat(&blocked);
        if ((long)blocked.result <= 0)
            break;
        moved += blocked.result;
    }
    return moved;
}

size_t pf_transfer_rest(const struct pf_blocking_call *call, const pf_argument *arguments,
                        size_t moved) {
    const pf_argument flags = call->flags ? arguments[call->flags] : 0;
    const unsigned buffer = buffer_place(call);
    const struct iovec only = {(void *)arguments[buffer], arguments[buffer + 1]};
    const struct iovec *parts = &only;
    size_t count = 1;
    if (call->buffers == PF_IOVECS) {
        parts = only.iov_base;
        count = (unsigned)only.iov_len;
    } else if (call->buffers == PF_MESSAGE) {
        parts = ((const struct msghdr *)only.iov_base)->msg_iov;
        count = ((const struct msghdr *)only.iov_base)->msg_iovlen;
    }
    void *function = continuation(call, (int)arguments[1], flags);
    for (size_t i = 0, start = 0; function && i < count && moved >= start; i++) {
        const size_t done = pf_min(moved - start, parts[i].iov_len);
        const struct iovec rest = {(char *)parts[i].iov_base + done, parts[i].iov_len - done};
        moved += move(call, function, arguments[1], flags, rest);
        start += parts[i].iov_len;
    }
    return moved;
}
