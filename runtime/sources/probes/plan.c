#include "sources/probes/plan.h"

#include "base/libc.h"
#include "base/system.h"

#include <elf.h>

uint32_t pf_crc(const void *bytes, size_t length) {
    static uint32_t table[256];
    for (uint32_t index = table[1] ? 256 : 0; index < 256; index++) {
        uint32_t entry = index;
        for (int bit = 0; bit < 8; bit++)
            entry = entry >> 1 ^ (entry & 1 ? 0xedb88320 : 0);
        table[index] = entry;
    }
    uint32_t crc = UINT32_MAX;
    for (const unsigned char *byte = bytes; length > 0; length--)
        crc = crc >> 8 ^ table[(crc ^ *byte++) & 0xff];
    return ~crc;
}

static bool read_end(int fd, void *to, size_t length) {
    return pf_syscall(lseek, fd, -(long)length, SEEK_END) >= 0 &&
           pf_syscall(read, fd, to, length) == (long)length;
}

static const struct pf_probe_plan *read_from(int fd, const char **problem) {
    struct pf_probe_plan end;
    if (!read_end(fd, &end, sizeof end) || end.magic != PF_PROBES_MAGIC)
        return NULL;
    if (end.version != PF_PROBES_VERSION) {
        *problem = "was instrumented by another version of PerFlow";
        return NULL;
    }
    *problem = "has a damaged plan";
    char *copy = end.length >= sizeof end && end.length % 4 == 0 ? pf_allocate(end.length) : NULL;
    if (!copy)
        return NULL;
    const size_t before = end.length - sizeof end;
    if (read_end(fd, copy, end.length) &&
        pf_crc(copy, before + offsetof(struct pf_probe_plan, crc)) == end.crc)
        return (const struct pf_probe_plan *)(copy + before);
    pf_release(copy, end.length);
    return NULL;
}

const struct pf_probe_plan *pf_probe_plan_read(const char **problem) {
    /* The first is the loader, where that was run with the program as its argument. */
    const char *const paths[] = {"/proc/self/exe", (const char *)pf_auxv(AT_EXECFN)};
    const struct pf_probe_plan *plan = NULL;
    *problem = "cannot be read, or has lost its plan, as it does under `strip`";
    for (size_t i = 0; i < sizeof paths / sizeof *paths && !plan; i++) {
        const int fd = pf_open(paths[i], O_RDONLY);
        if (fd >= 0) {
            plan = read_from(fd, problem);
            pf_close(fd);
        }
    }
    return plan;
}
