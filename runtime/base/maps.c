/* Runs in a signal handler. */
#include "base/maps.h"

#include "base/system.h"
#include "base/text.h"

#include <limits.h>
#include <string.h>

bool pf_has_io_uring;

struct reader {
    void (*visit)(const struct pf_code_mapping *);
    uintptr_t header;
    uint64_t header_inode;
};

static const char *next_field(const char *at) {
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static void read_line(const char *line, void *data) {
    struct reader *reader = data;
    const char *permissions = next_field(line);
    const char *offset = next_field(permissions);
    const char *inode = next_field(next_field(offset));
    struct pf_code_mapping mapping = {.path = next_field(inode)};
    if (strstr(mapping.path, "[io_uring]") || strstr(mapping.path, "/liburing"))
        PF_STORE(pf_has_io_uring, true);
    const char *dash = pf_digits(line, 16, &mapping.start);
    if (!dash || *dash != '-' || !pf_digits(dash + 1, 16, &mapping.end) ||
        !pf_digits(offset, 16, &mapping.offset) || !pf_digits(inode, 10, &mapping.inode) ||
        (*mapping.path != '/' && strcmp(mapping.path, "[vdso]") != 0))
        return;
    if (mapping.offset == 0 && permissions[0] == 'r') {
        reader->header = mapping.start;
        reader->header_inode = mapping.inode;
    }
    mapping.header = reader->header;
    if (permissions[2] == 'x' && mapping.header && reader->header_inode == mapping.inode)
        reader->visit(&mapping);
}

bool pf_maps_read_from(int fd, char *text, size_t size, void (*visit)(const char *line, void *),
                       void *data) {
    size_t held = 0;
    long got;
    while ((got = pf_syscall(read, fd, text + held, size - held)) > 0) {
        char *line = text;
        held += (size_t)got;
        for (char *end; (end = memchr(line, '\n', (size_t)(text + held - line))); line = end + 1) {
            *end = '\0';
            visit(line, data);
        }
        held -= (size_t)(line - text);
        memmove(text, line, held);
    }
    return got == 0;
}

bool pf_maps_read(char *text, size_t size, void (*visit)(const char *line, void *), void *data) {
    int fd = pf_open("/proc/thread-self/maps", O_RDONLY);
    if (fd < 0)
        fd = pf_open("/proc/self/maps", O_RDONLY); /* before Linux 3.17 */
    if (fd < 0)
        return false;
    const bool is_whole = pf_maps_read_from(fd, text, size, visit, data);
    pf_close(fd);
    return is_whole;
}

bool pf_maps_visit(void (*visit)(const struct pf_code_mapping *)) {
    static char text[5 * PATH_MAX]; /* the kernel writes a newline in a path as four bytes */
    return pf_maps_read(text, sizeof text, read_line, &(struct reader){.visit = visit});
}
