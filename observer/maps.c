#include "maps.h"

#include "base/maps.h"
#include "scripts.h"
#include "unwind/elf_image.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

enum {
    MOST_MAPPINGS = 8192,
    /* Generated code is in no binary, and must not make every sample read the maps. */
    FRUITLESS_PAUSE = 5000,
};

static bool read_by_id(int id, void *to, uintptr_t from, size_t length) {
    const struct iovec local = {to, length};
    const struct iovec remote = {(void *)from, length};
    return pf_syscall(process_vm_readv, id, &local, 1, &remote, 1, 0) == (long)length;
}

bool read_live(const struct thread *thread, void *to, uintptr_t from, size_t length) {
    return read_by_id(thread->tid, to, from, length);
}

int live_tid(const struct process *process) {
    const struct thread *second = process->threads ? process->threads->next : NULL;
    return process->stat.state == 'Z' && second ? second->tid : process->pid;
}

bool read_process(const struct process *process, void *to, uintptr_t from, size_t length) {
    return !process->is_gone && read_by_id(live_tid(process), to, from, length);
}

struct reader {
    struct pf_address_space space;
    const struct process *process;
    int fd;
};

static bool read_either(struct pf_address_space *space, void *to, uintptr_t from, size_t length) {
    const struct reader *reader = (const struct reader *)space;
    return reader->process ? read_process(reader->process, to, from, length)
                           : pf_syscall(pread64, reader->fd, to, length, from) == (long)length;
}

uint64_t fingerprint_in(const struct process *process, uintptr_t header) {
    return pf_image_fingerprint(&(&(struct reader){{.read = read_either}, process, -1})->space,
                                header);
}

uint64_t fingerprint_of_file(int fd) {
    return pf_image_fingerprint(&(&(struct reader){{.read = read_either}, NULL, fd})->space, 0);
}

struct mapping *maps_find(const struct process *process, uintptr_t address) {
    const struct maps *maps = process->maps;
    for (size_t low = 0, high = maps ? maps->count : 0; low < high;) {
        struct mapping *middle = &maps->mappings[(low + high) / 2];
        if (address < middle->start)
            high = (low + high) / 2;
        else if (address >= middle->end)
            low = (low + high) / 2 + 1;
        else
            return middle;
    }
    return NULL;
}

struct listing {
    struct process *process;
    struct proc_mapping first; /* of the file whose lines these are */
    char first_path[PATH_MAX];
    struct binary *binary; /* that file, once a line of it has had code */
    size_t count, settled; /* those from `settled` on belong to a file without code so far */
    struct mapping mappings[MOST_MAPPINGS];
};

static void append(struct listing *listing, const struct proc_mapping *line) {
    struct mapping *last = listing->count ? &listing->mappings[listing->count - 1] : NULL;
    if (last && last->header == listing->first.start && last->end == line->start &&
        last->offset + (last->end - last->start) == line->offset)
        last->end = line->end;
    else if (listing->count < MOST_MAPPINGS && (!last || last->end <= line->start))
        listing->mappings[listing->count++] =
            (struct mapping){line->start, line->end, line->offset, listing->first.start, NULL, 0};
}

/* A program may move its code into huge pages. That is then a gap in its file's own mappings. */
static void adopt_moved_code(struct listing *listing, struct proc_mapping *line) {
    const bool is_anonymous = !line->path[0] || strstr(line->path, "/anon_hugepage");
    if (!is_anonymous || !line->is_code || line->is_writable || listing->binary ||
        listing->count == listing->settled ||
        line->start != listing->mappings[listing->count - 1].end)
        return;
    line->path = listing->first_path;
    line->inode = listing->first.inode;
    line->device = listing->first.device;
    line->offset = line->start - listing->first.start;
}

static void read_line(const char *text, void *data) {
    struct listing *listing = data;
    struct proc_mapping line;
    if (!proc_parse_mapping(text, &line) || !line.is_readable)
        return;
    adopt_moved_code(listing, &line);
    if (line.path[0] != '/' && strcmp(line.path, "[vdso]") != 0)
        return;
    const bool is_same_file =
        line.inode == listing->first.inode && line.device == listing->first.device;
    /* A small file's segments can all start in its first page. */
    const bool starts_load = line.offset == 0 && !line.is_writable &&
                             !(is_same_file && listing->count > listing->settled && line.is_code);
    if (starts_load) {
        listing->count = listing->settled;
        listing->first = line;
        snprintf(listing->first_path, sizeof listing->first_path, "%s", line.path);
        listing->binary = NULL;
    } else if (!is_same_file || !listing->first.end) {
        return;
    }
    if (line.is_writable && !line.is_code)
        return;
    append(listing, &line);
    if (line.is_code && !listing->binary)
        listing->binary = binary_find(listing->process, &listing->first, &line);
    for (; listing->binary && listing->binary->record && listing->settled < listing->count;
         listing->settled++) {
        listing->mappings[listing->settled].binary = listing->binary;
        listing->binary->users++;
    }
}

static void release(struct maps *maps) {
    for (size_t i = 0; i < maps->count; i++)
        maps->mappings[i].binary->users--;
    free(maps->mappings);
}

void maps_drop(struct process *process) {
    if (process->maps) {
        release(process->maps);
        free(process->maps->interpreters);
    }
    free(process->maps);
    process->maps = NULL;
}

static bool has_runtime(const struct process *process) {
    for (const struct thread *thread = process->threads; thread; thread = thread->next)
        if (thread->has_runtime)
            return true;
    return false;
}

static void replace(struct process *process, const struct listing *listing) {
    static uint64_t last_id;
    struct maps *maps = process->maps;
    struct maps fresh = {.count = listing->settled,
                         .mappings = malloc(listing->settled * sizeof *listing->mappings + 1)};
    for (size_t i = 0; i < listing->settled; i++) {
        struct mapping mapping = listing->mappings[i];
        const struct mapping *before = maps_find(process, mapping.start);
        if (before && before->binary == mapping.binary && before->header == mapping.header)
            mapping.module = before->module;
        /* Which of them the runtime's samples are in is not known here. */
        if (has_runtime(process))
            copies_want(mapping.binary);
        if (fresh.mappings)
            fresh.mappings[i] = mapping;
    }
    /* The maps of a process that is ending are empty, and its last samples need the old ones. */
    if (!fresh.mappings || !fresh.count) {
        free(fresh.mappings);
        return;
    }
    release(maps);
    maps->count = fresh.count;
    maps->mappings = fresh.mappings;
    maps->id = ++last_id;
}

static void read_maps(struct process *process) {
    static struct listing listing;
    static char text[5 * PATH_MAX];
    const uint64_t before_ns = own_cpu_ns();
    char name[48] = "task/";
    memcpy(pf_put_number(name + strlen(name), (unsigned)live_tid(process), 10), "/maps",
           sizeof "/maps");
    const int fd = (int)pf_syscall(openat, process->folder, name, O_RDONLY);
    listing.process = process;
    listing.first = (struct proc_mapping){0};
    listing.binary = NULL;
    listing.count = listing.settled = 0;
    if (fd >= 0) {
        pf_maps_read_from(fd, text, sizeof text, read_line, &listing);
        pf_close(fd);
    }
    replace(process, &listing);
    process->maps->is_stale = false;
    process->maps->libraries = process->footprint.libraries;
    process->maps->read_ns = observer.now;
    process->maps->cost_ns = pf_min(own_cpu_ns() - before_ns, PF_MILLISECOND);
    scripts_examine(process);
}

/* After an exec, the maps would be those of the next image. That shows in the stack's address. */
static bool is_same_image(struct process *process) {
    const char *text = proc_read(&process->stat_file, process->folder, 0, "stat");
    struct proc_stat stat;
    return text && proc_parse_stat(text, &stat) &&
           (!stat.stack || stat.stack == process->stat.stack);
}

static bool refresh(struct process *process) {
    process->maps = process->maps ?: calloc(1, sizeof *process->maps);
    if (!process->maps || process->is_gone || !is_same_image(process))
        return false;
    OCCASIONALLY(read_maps(process));
    return true;
}

bool maps_need(struct process *process) {
    const struct maps *maps = process->maps;
    if (!maps || !maps->read_ns ||
        (maps->is_stale && maps->read_ns != observer.now && budget_has_credit()))
        refresh(process);
    return process->maps && process->maps->count;
}

void maps_keep_current(struct process *process) {
    const struct maps *maps = process->maps;
    const uint64_t cpu_ns = process->facts.user_ns + process->facts.system_ns;
    /* A program that is starting loads one library after another. */
    const uint64_t age_ns = observer.now - pf_min(observer.now, process->facts.started_ns);
    const bool is_due = maps ? maps->libraries != process->footprint.libraries &&
                                   observer.now - maps->read_ns > pf_min(age_ns / 4, PF_SECOND)
                             : cpu_ns > 5 * PF_MILLISECOND;
    if (is_due && !(process->facts.gaps & PF_GAP_EXCLUDED) && budget_has_credit())
        refresh(process);
}

bool maps_look_for(struct process *process, uintptr_t address) {
    struct maps *maps = process->maps;
    const uint64_t pause_ns = maps->was_in_vain ? FRUITLESS_PAUSE * maps->cost_ns : 0;
    if (observer.now - maps->read_ns <= pause_ns || !refresh(process))
        return false;
    maps->was_in_vain = !maps_find(process, address);
    return true;
}
