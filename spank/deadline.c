/*
 * Runs as root and as the user. Any file system can hang, and a hook that hangs drains the node. So
 * a hook touches no file itself: a process does, which it can leave behind. A thread would not do,
 * since slurmstepd's next seteuid waits for every thread.
 */
#include "plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* It must hold none of slurmstepd's sockets open, and its alarm must kill it. */
static void stand_apart(int input, int output, unsigned life_s) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < SIGSYS; number++)
        signal(number, number == SIGXFSZ || number == SIGPIPE ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(life_s);
    setsid();
    /* Either may have one of the first three numbers itself. */
    int fd = open("/dev/null", O_RDWR);
    input = fcntl(input < 0 ? fd : input, F_DUPFD, STDERR_FILENO + 1);
    output = fcntl(output, F_DUPFD, STDERR_FILENO + 1);
    fd = fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
    dup2(input, STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
#ifdef SYS_close_range
    if (syscall(SYS_close_range, 3, ~0U, 0) == 0)
        return;
#endif
    for (long last = sysconf(_SC_OPEN_MAX); last > STDERR_FILENO; last--)
        close((int)last);
}

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t deadline_in(unsigned seconds) {
    return milliseconds() + 1000 * (int64_t)seconds;
}

unsigned seconds_until(int64_t deadline) {
    const int64_t left = deadline - milliseconds();
    return left > 0 ? (unsigned)((left + 999) / 1000) : 0;
}

bool await_answer(int answer, int64_t deadline, char text[PF_MESSAGE_MAX]) {
    size_t used = 0;
    /* The line's end says that it is whole, without the wait for its writer to exit. */
    for (ssize_t got = 1;
         got != 0 && used < PF_MESSAGE_MAX - 1 && !(used && text[used - 1] == '\n');) {
        const int64_t left = deadline - milliseconds();
        if (left <= 0)
            return false;
        if (poll(&(struct pollfd){answer, POLLIN, 0}, 1, (int)left) <= 0)
            continue;
        got = read(answer, text + used, PF_MESSAGE_MAX - 1 - used);
        used += got > 0 ? (size_t)got : 0;
    }
    text[used && text[used - 1] == '\n' ? used - 1 : used] = '\0';
    for (char *c = text; *c; c++) /* it goes to root's log */
        if ((unsigned char)*c < ' ')
            *c = ' ';
    return true;
}

void start_apart(void (*work)(void *), void *data, int input, int output, unsigned life_s) {
    pid_t child = fork();
    if (child == 0) {
        /* A direct child would be the step's: killed with it, or waited for if it cannot die. */
        if (fork() == 0) {
            stand_apart(input, output, life_s);
            work(data);
        }
        _exit(0);
    }
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        ;
}

bool run_apart(void (*work)(void *), void *data, int input, unsigned wait_s, unsigned life_s,
               char text[PF_MESSAGE_MAX]) {
    int answer[2];
    text[0] = '\0';
    if (pipe2(answer, O_CLOEXEC) != 0)
        return true;
    start_apart(work, data, input, answer[1], life_s);
    close(answer[1]);
    const bool is_in_time = await_answer(answer[0], deadline_in(wait_s), text);
    close(answer[0]);
    return is_in_time;
}

bool run_briefly(void (*work)(void *), void *data) {
    char text[PF_MESSAGE_MAX];
    return run_apart(work, data, -1, DEADLINE_S, DEADLINE_S, text) && pf_same(text, DONE);
}

void answer_done(void) {
    static const char line[] = DONE "\n";
    if (write(STDOUT_FILENO, line, sizeof line - 1) < 0)
        _exit(0);
}
