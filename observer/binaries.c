#include "binaries.h"

#include "base/environment.h"
#include "maps.h"
#include "unwind/elf_image.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { BLOCK = 4096, CACHED_BLOCKS = 512, MOST_BINARIES = 8192 };

struct binary *binaries;

static unsigned count;

static uint64_t version_of(const struct stat *status) {
    return pf_mix((uint64_t)status->st_mtim.tv_sec * PF_SECOND +
                  (uint64_t)status->st_mtim.tv_nsec) ^
           (uint64_t)status->st_size;
}

/* On an overlay the inode in the maps can be another than the file's, so the content decides. */
static bool is_same_file(int fd, const struct binary *binary) {
    struct stat status;
    return fd >= 0 && pf_syscall(fstat, fd, &status) == 0 && S_ISREG(status.st_mode) &&
           (!binary->version || binary->version == version_of(&status)) &&
           fingerprint_of_file(fd) == binary->fingerprint;
}

static int open_if_same(int folder, const char *path, const struct binary *binary) {
    /* The job may have put anything there, and opening a device can have an effect. */
    struct stat status;
    if (pf_syscall(newfstatat, folder, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return -1;
    const int fd = (int)pf_syscall(openat, folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (is_same_file(fd, binary))
        return fd;
    if (fd >= 0)
        pf_close(fd);
    return -1;
}

struct search {
    const struct binary *binary;
    int folder, found;
};

/* A memfd, or a deleted file, can still be opened while the process has a descriptor of it. */
static void try_descriptor(int fd, void *data) {
    struct search *search = data;
    char name[16];
    char target[PATH_MAX] = "";
    snprintf(name, sizeof name, "%d", fd);
    if (search->found < 0 &&
        pf_syscall(readlinkat, search->folder, name, target, sizeof target - 1) > 0 &&
        strcmp(target, search->binary->path) == 0)
        search->found = open_if_same(search->folder, name, search->binary);
}

static int open_through(const struct binary *binary, const struct process *process) {
    char path[PATH_MAX + 64];
    snprintf(path, sizeof path, "root%s", binary->path);
    int fd = open_if_same(process->folder, path, binary);
    if (fd < 0)
        fd = open_if_same(process->folder, "exe", binary);
    if (fd >= 0 || !strstr(binary->path, " (deleted)"))
        return fd;
    struct search search = {binary, (int)pf_syscall(openat, process->folder, "fd", O_RDONLY), -1};
    if (search.folder >= 0) {
        proc_list(search.folder, 0, try_descriptor, &search);
        pf_close(search.folder);
    }
    return search.found;
}

int binary_open(const struct binary *binary, const struct process *process) {
    if (binary->path[0] != '/')
        return -1;
    int fd = -1;
    if (binary->copy == COPY_OVER) {
        char path[PATH_MAX + 64];
        copy_path(binary, "", path, sizeof path);
        fd = pf_open(path, O_RDONLY | O_NONBLOCK);
    }
    if (fd < 0 && process)
        fd = open_through(binary, process);
    return fd >= 0 ? fd : open_if_same(AT_FDCWD, binary->path, binary);
}

/* Memory comes first, since opening a file is a request to the file server. */
static bool fetch(const struct process *process, const struct mapping *mapping, uint64_t offset,
                  void *block) {
    const struct binary *binary = mapping->binary;
    if (read_process(process, block, mapping->start + (offset - mapping->offset), BLOCK) &&
        fingerprint_in(process, mapping->header) == binary->fingerprint)
        return true;
    const int fd = binary_open(binary, process);
    if (fd < 0)
        return false;
    memset(block, 0, BLOCK);
    const long got = pf_syscall(pread64, fd, block, BLOCK, offset);
    pf_close(fd);
    return got > 0;
}

bool binary_read(const struct process *process, const struct mapping *mapping, void *to,
                 uintptr_t from, size_t length) {
    static struct {
        const struct binary *binary;
        uint64_t offset;
    } keys[CACHED_BLOCKS];
    static unsigned char blocks[CACHED_BLOCKS][BLOCK];
    if (from < mapping->start || from > mapping->end || length > mapping->end - from)
        return false;
    for (unsigned char *out = to; length > 0;) {
        const uint64_t place = mapping->offset + (from - mapping->start);
        const uint64_t offset = place / BLOCK * BLOCK;
        const size_t slot =
            (offset / BLOCK + (pf_mix(mapping->binary->record) >> 40)) % CACHED_BLOCKS;
        if (keys[slot].binary != mapping->binary || keys[slot].offset != offset) {
            keys[slot].binary =
                fetch(process, mapping, offset, blocks[slot]) ? mapping->binary : NULL;
            keys[slot].offset = offset;
        }
        if (!keys[slot].binary)
            return false;
        const size_t part = pf_min(length, offset + BLOCK - place);
        memcpy(out, blocks[slot] + (place - offset), part);
        out += part;
        from += part;
        length -= part;
    }
    return true;
}

/* A file's first page, which holds its headers, as the address space of the ELF reader. */
static struct first_page {
    struct pf_address_space space;
    const struct process *process;
    uintptr_t address;
    unsigned char bytes[BLOCK];
} first_page;

static bool read_headers(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    (void)space;
    const uintptr_t at = from - first_page.address;
    if (at > BLOCK || length > BLOCK - at)
        return read_process(first_page.process, to, from, length);
    memcpy(to, first_page.bytes + at, length);
    return true;
}

static bool read_first_page(const struct process *process, const struct proc_mapping *first,
                            const char *path_in_root) {
    first_page.space.read = read_headers;
    first_page.process = process;
    first_page.address = first->start;
    if (read_process(process, first_page.bytes, first->start, BLOCK))
        return true;
    if (!path_in_root)
        return false;
    const int fd =
        (int)pf_syscall(openat, process->folder, path_in_root, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    const bool is_read = fd >= 0 && pf_syscall(pread64, fd, first_page.bytes, BLOCK, 0) == BLOCK;
    if (fd >= 0)
        pf_close(fd);
    return is_read;
}

static void record(struct binary *binary, const struct proc_mapping *first,
                   const struct proc_mapping *code) {
    const struct pf_code_mapping mapping = {code->start,  code->end,   code->offset,
                                            first->start, code->inode, code->path};
    struct pf_image image;
    if (!pf_image_read(&first_page.space, &mapping, &image))
        return;
    struct pf_module_record *module = pf_spool_claim(PF_SECTION_MODULES);
    if (!module)
        return;
    const uint64_t bias = image.record.bias;
    binary->header = first->start - bias;
    binary->code_start = image.record.code_start;
    binary->is_jitdump = binary->is_no_interpreter = !image.record.end;
    binary->code_end = image.record.code_end;
    binary->frame_header = image.frame_index ? image.frame_index - bias : 0;
    binary->record = (uint32_t)pf_spool_index(PF_SECTION_MODULES, module) + 1;
    *module = image.record;
    module->found_ns = observer.now;
    PF_STORE(module->path, pf_spool_text(binary->path, strlen(binary->path)));
}

/* Slurm may delete these before the collector has read them. */
static bool is_in_private_folder(const char *path) {
    return pf_getenv_number((const char *const[]){"PERFLOW_IN_JOB_MOUNTS", NULL}) == 1 &&
           (pf_after(path, "/tmp/") || pf_after(path, "/var/tmp/") || pf_after(path, "/dev/shm/"));
}

static struct binary *add(struct binary described, const struct stat *status) {
    struct binary *binary = count < MOST_BINARIES ? malloc(sizeof *binary) : NULL;
    described.path = binary ? strdup(described.path) : NULL;
    if (!described.path) {
        free(binary);
        return NULL;
    }
    struct stat ours;
    *binary = described;
    binary->is_reachable = status && !is_in_private_folder(binary->path) &&
                           pf_syscall(newfstatat, AT_FDCWD, binary->path, &ours, 0) == 0 &&
                           ours.st_dev == status->st_dev && ours.st_ino == status->st_ino;
    /* Root owns the system's files, and does not rebuild them for that. */
    binary->is_users = status && status->st_uid == getuid() && !pf_after(binary->path, "/usr/") &&
                       !pf_after(binary->path, "/lib");
    binary->bytes = status ? (uint64_t)status->st_size : 0;
    binary->next = binaries;
    binaries = binary;
    count++;
    other_tools_meet(binary->path);
    return binary;
}

struct binary *binary_find(struct process *process, const struct proc_mapping *first,
                           const struct proc_mapping *code) {
    for (struct binary *known = binaries; known; known = known->next)
        if (known->users && known->inode == code->inode && known->device == code->device)
            return known;
    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "root%s", code->path);
    struct stat status;
    const bool is_there = code->inode &&
                          pf_syscall(newfstatat, process->folder, path, &status, 0) == 0 &&
                          S_ISREG(status.st_mode);
    if (!read_first_page(process, first, is_there ? path : NULL))
        return NULL;
    if (memcmp(first_page.bytes, "\177ELF\001", 5) == 0)
        process_note_gap(process, PF_GAP_32_BIT);
    const struct binary described = {
        .device = code->device,
        .inode = code->inode,
        .fingerprint = pf_image_fingerprint(&first_page.space, first->start),
        .version = is_there ? version_of(&status) : 0,
        .path = (char *)code->path,
    };
    for (struct binary *known = binaries; known; known = known->next)
        if (known->fingerprint == described.fingerprint && known->version == described.version &&
            known->inode == described.inode && strcmp(known->path, described.path) == 0)
            return known;
    struct binary *binary = add(described, is_there ? &status : NULL);
    if (binary)
        record(binary, first, code);
    return binary;
}
