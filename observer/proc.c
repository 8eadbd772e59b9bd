#include "proc.h"

#include <stdio.h>
#include <string.h>

enum {
    TEXT_BYTES = 256 * 1024,
    MOST_DESCRIPTORS = 16384,
    /* For files that are open only for a moment. */
    SPARE_DESCRIPTORS = 32,
    NOT_EXECED = 0x40, /* the kernel's PF_FORKNOEXEC */
};

static char last_text[TEXT_BYTES];
static size_t last_length;
static int allowed, taken;

void proc_begin(void) {
    struct rlimit limit = pf_limit(RLIMIT_NOFILE);
    limit.rlim_cur = pf_min(limit.rlim_max, MOST_DESCRIPTORS);
    pf_syscall(prlimit64, 0, RLIMIT_NOFILE, &limit, NULL);
    allowed = (int)pf_limit(RLIMIT_NOFILE).rlim_cur - SPARE_DESCRIPTORS;
}

bool descriptors_take(int count) {
    if (taken + count > allowed)
        return false;
    taken += count;
    return true;
}

void descriptors_return(int count) {
    taken -= count;
}

static int open_in(int folder, int tid, const char *name) {
    char path[64];
    if (tid)
        snprintf(path, sizeof path, "task/%d/%s", tid, name);
    return (int)pf_syscall(openat, folder, tid ? path : name, O_RDONLY | O_CLOEXEC);
}

const char *proc_read(struct held_file *held, int folder, int tid, const char *name) {
    const int fd = held && held->fd ? held->fd : open_in(folder, tid, name);
    if (fd < 0)
        return NULL;
    /* Files that are only held to save time leave half of the descriptors to the rest. */
    if (held && !held->fd && taken < allowed / 2 && descriptors_take(1))
        held->fd = fd;
    long got;
    last_length = 0;
    do { /* a long file comes about a page at a time */
        got = pf_syscall(pread64, fd, last_text + last_length, TEXT_BYTES - 1 - last_length,
                         last_length);
        last_length += got > 0 ? (size_t)got : 0;
    } while (got > 2048 && last_length < TEXT_BYTES - 1);
    const int error = errno;
    if (!held || !held->fd)
        pf_close(fd);
    errno = error;
    last_text[last_length] = '\0';
    return got < 0 && !last_length ? NULL : last_text;
}

size_t proc_length(void) {
    return last_length;
}

void proc_release(struct held_file *held) {
    if (held->fd) {
        pf_close(held->fd);
        descriptors_return(1);
    }
    held->fd = 0;
}

void proc_list(int folder, int64_t from, void (*visit)(int, void *), void *data) {
    struct entry {
        uint64_t inode;
        int64_t next;
        uint16_t length;
        uint8_t type;
        char name[];
    };
    char entries[4096] __attribute__((aligned(8)));
    pf_syscall(lseek, folder, from, SEEK_SET);
    for (long got; (got = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < got;) {
            const struct entry *entry = (const struct entry *)(entries + at);
            uint64_t number;
            if (pf_number(entry->name, 0, INT32_MAX, &number))
                visit((int)number, data);
            at += entry->length;
        }
    }
}

uint64_t proc_field(const char *text, const char *label) {
    const char *found = strstr(text, label);
    uint64_t number = 0;
    return found && proc_numbers(found + strlen(label), &number, 1) ? number : 0;
}

unsigned proc_numbers(const char *text, uint64_t *numbers, unsigned count) {
    unsigned found = 0;
    for (; found < count; found++) {
        text += strspn(text, " \t-");
        const bool is_hexadecimal = text[0] == '0' && text[1] == 'x';
        text = is_hexadecimal ? pf_digits(text + 2, 16, &numbers[found])
                              : pf_digits(text, 10, &numbers[found]);
        if (!text)
            break;
    }
    return found;
}

bool proc_parse_stat(const char *text, struct proc_stat *stat) {
    /* The name is the job's own text, and may hold parentheses. */
    const char *open = strchr(text, '(');
    const char *close = strrchr(text, ')');
    uint64_t fields[29]; /* by their numbers in proc(5) */
    if (!open || !close || close < open || close[1] != ' ' || !close[2] ||
        proc_numbers(close + 3, fields + 4, 25) < 25)
        return false;
    *stat = (struct proc_stat){
        .state = close[2],
        .parent = (int)fields[4],
        .session = (int)fields[6],
        .is_forked = fields[9] & NOT_EXECED,
        .has_reaped = fields[11] > 0, /* those children's page faults */
        .faults = fields[10] + fields[12],
        .user_ns = fields[14] * TICK_NS,
        .system_ns = fields[15] * TICK_NS,
        .children_user_ns = fields[16] * TICK_NS,
        .children_system_ns = fields[17] * TICK_NS,
        .threads = fields[20],
        .start_ticks = fields[22],
        .code = fields[26],
        .stack = fields[28],
    };
    memcpy(stat->name, open + 1, pf_min((size_t)(close - open - 1), sizeof stat->name - 1));
    return true;
}

uint64_t user_part(uint64_t cpu_ns, const struct proc_stat *stat) {
    const double ticks_ns = (double)stat->user_ns + (double)stat->system_ns;
    if (!stat->system_ns)
        return cpu_ns;
    return pf_min(cpu_ns, (uint64_t)((double)cpu_ns * ((double)stat->user_ns / ticks_ns)));
}

/* Reads a number that `separator` follows, and returns what comes after that. */
static const char *number_before(const char *text, unsigned base, char separator, uint64_t *value) {
    text = text ? pf_digits(text, base, value) : NULL;
    return text && *text == separator ? text + 1 : NULL;
}

/* START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH */
bool proc_parse_mapping(const char *line, struct proc_mapping *mapping) {
    const char *permissions =
        number_before(number_before(line, 16, '-', &mapping->start), 16, ' ', &mapping->end);
    if (!permissions || strnlen(permissions, 5) < 5)
        return false;
    uint64_t major = 0;
    uint64_t minor = 0;
    const char *rest = number_before(permissions + 5, 16, ' ', &mapping->offset);
    rest = number_before(number_before(rest, 16, ':', &major), 16, ' ', &minor);
    rest = number_before(rest, 10, ' ', &mapping->inode);
    if (!rest)
        return false;
    mapping->device = major << 32 | minor;
    mapping->is_readable = permissions[0] == 'r';
    mapping->is_writable = permissions[1] == 'w';
    mapping->is_code = permissions[2] == 'x';
    mapping->path = rest + strspn(rest, " ");
    return mapping->start < mapping->end;
}

/* NUMBER, six arguments, SP and PC; or -1, SP and PC; or "running". */
bool proc_parse_syscall(const char *text, struct proc_syscall *call) {
    uint64_t numbers[9];
    const unsigned count = proc_numbers(text, numbers, 9);
    if (count != (*text == '-' ? 3 : 9))
        return false;
    *call = (struct proc_syscall){.number = -1, .sp = numbers[count - 2], .pc = numbers[count - 1]};
    if (count == 9) {
        call->number = (long)numbers[0];
        memcpy(call->arguments, numbers + 1, sizeof call->arguments);
    }
    return true;
}
