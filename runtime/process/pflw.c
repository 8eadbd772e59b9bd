/* Runs at exit, which may be inside the program's signal handler: no stdio and no malloc. */
#include "process/pflw.h"

#include "base/system.h"
#include "spool/scripts.h"
#include "spool/spool.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* Little-endian, as are both of the machines that the runtime supports. */
struct pflw_header {
    uint32_t magic;
    uint16_t version, compression;
    uint64_t entries, max_depth, time, padding[4];
};
struct pflw_entry {
    uint64_t depth, count;
};
struct libmap_header {
    uint32_t magic, version, rank, count;
    uint64_t time, padding[5];
};
struct libmap_entry {
    uint64_t start, end, executable, name_length;
};

struct tally {
    uint64_t leaf, weight_us;
    uint32_t caller;
};

struct output {
    int fd;
    bool failed;
    uint64_t room; /* under `ulimit -f` */
    size_t filled;
    char path[PATH_MAX + 64], temporary[PATH_MAX + 96], buffer[64 * 1024];
};

static void flush(struct output *out) {
    out->failed |= out->filled > out->room ||
                   pf_syscall(write, out->fd, out->buffer, out->filled) != (long)out->filled;
    out->room -= pf_min(out->room, out->filled);
    out->filled = 0;
}

static void put(struct output *out, const void *data, size_t length) {
    if (out->filled + length > sizeof out->buffer)
        flush(out);
    memcpy(out->buffer + out->filled, data, length);
    out->filled += length;
}

static void name(struct output *out, const char *folder, int rank, const char *suffix) {
    snprintf(out->path, sizeof out->path, "%s/perflow_mpi_rank_%d.%s", folder, rank, suffix);
    snprintf(out->temporary, sizeof out->temporary, "%s.%d.partial", out->path, pf_pid());
}

static void begin(struct output *out) {
    out->room = pf_limit(RLIMIT_FSIZE).rlim_cur;
    out->fd = pf_open(out->temporary, O_WRONLY | O_CREAT | O_EXCL);
    out->failed = out->fd < 0;
}

static void finish(struct output *out) {
    flush(out);
    if (out->fd < 0)
        return;
    pf_close(out->fd);
    if (out->failed || pf_syscall(renameat, AT_FDCWD, out->temporary, AT_FDCWD, out->path) != 0)
        pf_syscall(unlinkat, AT_FDCWD, out->temporary);
}

static bool is_outdone(const char *path, uint64_t since_ns, uint64_t samples) {
    int fd = pf_open(path, O_RDONLY | O_NONBLOCK);
    if (fd < 0)
        return false;
    struct stat status;
    bool recent =
        pf_syscall(fstat, fd, &status) == 0 &&
        (uint64_t)status.st_mtim.tv_sec * PF_SECOND + (uint64_t)status.st_mtim.tv_nsec >= since_ns;
    uint64_t theirs = 0;
    struct pflw_entry entry = {0};
    for (uint64_t at = sizeof(struct pflw_header);
         recent && theirs <= samples && entry.depth <= PF_MAX_DEPTH &&
         pf_syscall(pread64, fd, &entry, sizeof entry, at) == sizeof entry;
         at += sizeof entry + entry.depth * sizeof(uint64_t))
        theirs += entry.count;
    pf_close(fd);
    return theirs > samples;
}

/* The format has only addresses, so it leaves out the callers that are a script's. */
static bool is_native(uint64_t frame) {
    return frame >> PF_ADDRESS_BITS != PF_SCRIPT_MODULE;
}

static void put_address(struct output *out, uint64_t frame, uint64_t past_call) {
    uint64_t module = frame >> PF_ADDRESS_BITS;
    uint64_t address = pf_frame(0, frame) + past_call - 2;
    if (module && is_native(frame))
        address +=
            ((struct pf_module_record *)pf_spool_record(PF_SECTION_MODULES, module - 1))->bias;
    put(out, &address, sizeof address);
}

/* The format has no weights, so a count is time in units of the requested interval. */
static uint64_t count_of(uint64_t weight_us) {
    return (weight_us * pf_spool_process()->hz + 500000) / 1000000;
}

static void put_stacks(struct output *out, const struct tally *tallies, uint64_t slots) {
    const struct pf_stack_node *nodes = pf_spool_record(PF_SECTION_STACKS, 0);
    struct pflw_header header = {
        0x50464C57, 1, 0, 0, PF_MAX_DEPTH, pf_clock(CLOCK_REALTIME) / PF_SECOND, {0}};
    for (uint64_t i = 0; i < slots; i++)
        header.entries += tallies[i].weight_us > 0;
    put(out, &header, sizeof header);
    for (const struct tally *tally = tallies; tally < tallies + slots; tally++) {
        if (!tally->weight_us)
            continue;
        struct pflw_entry entry = {1, pf_max(1, count_of(tally->weight_us))};
        for (uint32_t node = tally->caller; node; node = nodes[node - 1].parent)
            entry.depth += is_native(nodes[node - 1].frame);
        put(out, &entry, sizeof entry);
        put_address(out, tally->leaf, 0);
        for (uint32_t node = tally->caller; node; node = nodes[node - 1].parent)
            if (is_native(nodes[node - 1].frame))
                put_address(out, nodes[node - 1].frame, 1);
    }
}

static void put_modules(struct output *out, int rank) {
    const struct pf_module_record *modules = pf_spool_record(PF_SECTION_MODULES, 0);
    uint64_t count = pf_spool_count(PF_SECTION_MODULES);
    struct libmap_header header = {
        0x504C4D50, 1, (uint32_t)rank, (uint32_t)count, pf_clock(CLOCK_REALTIME) / PF_SECOND, {0}};
    put(out, &header, sizeof header);
    for (const struct pf_module_record *module = modules; module < modules + count; module++) {
        uint32_t length;
        const char *path = pf_spool_string(module->path, &length);
        /* From the start of the file, so that address - start is the offset that tools expect. */
        struct libmap_entry entry = {module->bias + module->start, module->bias + module->code_end,
                                     1, length};
        put(out, &entry, sizeof entry);
        put(out, path, length);
    }
}

static uint64_t tally_samples(struct tally *tallies, uint64_t slots, uint64_t count) {
    uint64_t total_us = 0;
    for (uint64_t i = 0; i < count; i++) {
        const struct pf_sample *sample = pf_spool_record(PF_SECTION_SAMPLES, i);
        if (!PF_LOAD(sample->status) || !sample->weight_us)
            continue;
        uint64_t slot = (pf_mix(sample->leaf + ((uint64_t)sample->caller << 28)) >> 32) % slots;
        while (tallies[slot].weight_us &&
               (tallies[slot].leaf != sample->leaf || tallies[slot].caller != sample->caller))
            slot = (slot + 1) % slots;
        tallies[slot] = (struct tally){sample->leaf, tallies[slot].weight_us + sample->weight_us,
                                       sample->caller};
        total_us += sample->weight_us;
    }
    return total_us;
}

void pf_pflw_write(const char *folder, uint64_t since_ns) {
    const struct pf_process *process = pf_spool_process();
    int rank = process->mpi_rank >= 0 ? process->mpi_rank : process->task;
    rank = rank < 0 ? 0 : rank;
    uint64_t count = pf_spool_count(PF_SECTION_SAMPLES);
    uint64_t slots = 2 * count + 1;
    size_t bytes = sizeof(struct output) + slots * sizeof(struct tally);
    struct output *out = pf_allocate(bytes);
    if (!out)
        return;
    struct tally *tallies = (struct tally *)(out + 1);
    uint64_t total_us = tally_samples(tallies, slots, count);

    name(out, folder, rank, "pflw");
    if (!is_outdone(out->path, since_ns, count_of(total_us))) {
        begin(out);
        put_stacks(out, tallies, slots);
        finish(out);
        name(out, folder, rank, "libmap");
        begin(out);
        put_modules(out, rank);
        finish(out);
    }
    pf_release(out, bytes);
}
