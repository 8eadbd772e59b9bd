/*
 * Process 1 of the emulated machine. It runs each line of /commands under the runtime, as
 * SPEC PROGRAM ARGUMENTS..., prints the spool files on the console, and turns the machine off. With
 * nopreload in its SPEC, a line has the observer beside it instead.
 */
#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { BLOCK = 64, MOST_WORDS = 16, NOBODY = 65534 };

static void print_file(int number, int folder, const char *name) {
    static const unsigned char zeros[BLOCK];
    unsigned char block[BLOCK];
    int fd = openat(folder, name, O_RDONLY);
    for (long at = 0; read(fd, block, BLOCK) == BLOCK; at += BLOCK) {
        if (memcmp(block, zeros, BLOCK) == 0)
            continue;
        printf("@block %d %s %ld ", number, name, at);
        for (int i = 0; i < BLOCK; i++)
            printf("%02x", block[i]);
        putchar('\n');
    }
    close(fd);
}

static void observe(pid_t child, const char *folder, int *status) {
    int wake[2];
    int lifeline[2];
    char task[32];
    snprintf(task, sizeof task, "0:%d", child);
    if (pipe2(wake, O_CLOEXEC) != 0 || pipe2(lifeline, O_CLOEXEC) != 0)
        return;
    if (fork() == 0) {
        dup2(wake[0], STDIN_FILENO);
        dup2(lifeline[0], STDOUT_FILENO);
        if (setuid(NOBODY) == 0 && mkdir(folder, 0755) == 0)
            execl("/observer", "/observer", folder, task, NULL);
        _exit(97);
    }
    waitpid(child, status, 0);
    close(wake[1]);
    int own = -1;
    wait(&own);
    *status |= own;
}

static void run_line(int number, char *line) {
    char folder[32];
    char *words[MOST_WORDS + 1] = {0};
    for (int i = 0; i < MOST_WORDS; i++)
        words[i] = strtok(i ? NULL : line, " \n");
    snprintf(folder, sizeof folder, "/tmp/%d", number);
    const bool is_observed = words[0] && strstr(words[0], "nopreload");
    setenv("PERFLOW_SPEC", words[0] ? words[0] : "", 1);
    setenv("PERFLOW_SPOOL_KB", "1024", 1);
    const pid_t child = fork();
    if (child == 0) {
        if (!is_observed)
            setenv("LD_PRELOAD", "/runtime.so", 1);
        setenv("PERFLOW_OUTPUT_DIR", folder, 1);
        if (words[1] && setuid(NOBODY) == 0)
            execv(words[1], words + 1);
        _exit(97);
    }
    int status = -1;
    if (is_observed)
        observe(child, folder, &status);
    else
        wait(&status);
    printf("@status %d %d\n", number, status);
    DIR *files = opendir(folder);
    if (!files)
        return;
    for (struct dirent *file; (file = readdir(files));)
        if (strstr(file->d_name, ".spool") || strstr(file->d_name, ".observer"))
            print_file(number, dirfd(files), file->d_name);
    closedir(files);
}

int main(void) {
    mount("proc", "/proc", "proc", 0, NULL);
    mount("devtmpfs", "/dev", "devtmpfs", 0, NULL);
    chmod("/tmp", 01777);
    FILE *paranoid = fopen("/proc/sys/kernel/perf_event_paranoid", "w");
    if (paranoid) {
        fputs("2", paranoid);
        fclose(paranoid);
    }
    FILE *commands = fopen("/commands", "r");
    char line[4096];
    for (int number = 0; commands && fgets(line, sizeof line, commands); number++) {
        run_line(number, line);
        fflush(stdout);
    }
    if (commands)
        fclose(commands);
    tcdrain(STDOUT_FILENO);
    return reboot(RB_POWER_OFF);
}
