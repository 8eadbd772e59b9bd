/* What a process image is: its program, its arguments, its rank and its launcher; and its record.
 */
#include "base/environment.h"
#include "grammar/config.h"
#include "grammar/launchers.h"
#include "observer.h"
#include "spool/step.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

enum { TEXT_MAX = 16 * 1024, KNOWN_TEXTS = 1024 };

static struct rank *ranks;

void image_leave_rank(struct process *process) {
    struct rank *rank = process->rank;
    process->rank = NULL;
    if (!rank || --rank->members)
        return;
    struct rank **link = &ranks;
    while (*link != rank)
        link = &(*link)->next;
    *link = rank->next;
    free(rank);
}

static void join_rank(struct process *process) {
    const struct pf_observed_process *facts = &process->facts;
    image_leave_rank(process);
    if (facts->flags & PF_OBSERVED_LAUNCHER)
        return;
    struct rank *rank = ranks;
    while (rank && (rank->task != facts->task || rank->mpi_rank != facts->mpi_rank))
        rank = rank->next;
    const bool is_new = !rank;
    rank = rank ?: calloc(1, sizeof *rank);
    if (rank && is_new) {
        *rank = (struct rank){.next = ranks, .task = facts->task, .mpi_rank = facts->mpi_rank};
        ranks = rank;
    }
    if (rank)
        rank->members++;
    process->rank = rank;
}

/* The value of a variable in an environment whose entries end in NUL. */
static const char *variable(const char *text, size_t length, const char *name) {
    const size_t size = strlen(name);
    for (const char *entry = text; entry < text + length; entry += strlen(entry) + 1)
        if (strncmp(entry, name, size) == 0 && entry[size] == '=')
            return entry + size + 1;
    return NULL;
}

/* It stays as it is where none of the variables is set, as in a container that has dropped them. */
static void read_number(const char *text, size_t length, const char *const *names,
                        int32_t *number) {
    for (uint64_t value; *names; names++) {
        const char *found = variable(text, length, *names);
        if (found && pf_number(found, 0, INT32_MAX, &value)) {
            *number = (int32_t)value;
            return;
        }
    }
}

/* Returns the length of the entries that the site keeps, which go to `kept`. */
static size_t read_environment(struct process *process, char *kept) {
    const char *text = proc_read(NULL, process->folder, 0, "environ");
    const size_t length = text ? proc_length() : 0;
    read_number(text, length, (const char *const[]){PF_RANK_VARIABLES, NULL},
                &process->facts.mpi_rank);
    read_number(text, length, (const char *const[]){PF_SIZE_VARIABLES, NULL},
                &process->facts.mpi_size);
    int32_t is_spawned = variable(text, length, PF_PARENT_VARIABLE) != NULL;
    read_number(text, length, (const char *const[]){PF_SPAWNED_VARIABLE, NULL}, &is_spawned);
    process->facts.flags |= is_spawned ? PF_OBSERVED_SPAWNED : 0;
    const char *launch = variable(text, length, "PERFLOW_LAUNCH");
    if (launch)
        snprintf(process->launch, sizeof process->launch, "%s", launch);
    const char *patterns = pf_getenv("PERFLOW_KEEP_ENVIRONMENT") ?: PF_DEFAULT_KEPT_ENVIRONMENT;
    size_t used = 0;
    for (size_t at = 0, size; at < length; at += size) {
        size = strlen(text + at) + 1;
        if (used + size <= TEXT_MAX && pf_is_listed(text + at, strcspn(text + at, "="), patterns)) {
            memcpy(kept + used, text + at, size);
            used += size;
        }
    }
    return used;
}

static void note_launcher(struct process *process, const char *exe) {
    const bool is_mpirun = pf_is_listed_program(exe, PF_MPIRUNS);
    if (is_mpirun || pf_is_listed_program(exe, PF_OTHER_LAUNCHERS))
        process->facts.flags |= PF_OBSERVED_LAUNCHER;
    struct utsname system;
    char own[sizeof process->launch];
    if (!is_mpirun || observer.launch || uname(&system) != 0)
        return;
    snprintf(own, sizeof own, PF_LAUNCH_FORMAT, system.nodename, process->pid,
             (unsigned long long)process->stat.start_ticks);
    if (!process->launch[0] || strcmp(process->launch, own) == 0) {
        memcpy(process->launch, own, sizeof own);
        process->facts.flags |= PF_OBSERVED_MPIRUN;
    }
}

/* A script is known by its own name, which is the process's. */
static bool is_excluded(const struct process *process, const char *exe, const char *first_word) {
    return pf_step_excludes(exe) || pf_step_excludes(process->stat.name) ||
           pf_step_excludes(first_word);
}

void image_describe(struct process *process) {
    static char texts[PATH_MAX + 2 * TEXT_MAX + 2];
    struct pf_observed_process *facts = &process->facts;
    const struct process *parent = process->parent;
    if (parent && !process->texts && !(facts->flags & PF_OBSERVED_EXECED)) {
        facts->mpi_rank = parent->facts.mpi_rank;
        facts->mpi_size = parent->facts.mpi_size;
        memcpy(process->launch, parent->launch, sizeof process->launch);
    }
    size_t *lengths = process->text_lengths;
    const long linked = pf_syscall(readlinkat, process->folder, "exe", texts, PATH_MAX - 1);
    if (linked < 0 && errno == EACCES)
        facts->gaps |= PF_GAP_NO_READS;
    lengths[0] = linked > 0 ? (size_t)linked : (size_t)sprintf(texts, "%s", process->stat.name);
    texts[lengths[0]] = '\0';
    char *arguments = texts + lengths[0] + 1;
    const char *command = proc_read(NULL, process->folder, 0, "cmdline");
    lengths[1] = command ? pf_min(proc_length(), TEXT_MAX) : 0;
    memcpy(arguments, command ?: "", lengths[1]);
    arguments[lengths[1]] = '\0';
    lengths[2] = read_environment(process, arguments + lengths[1] + 1);

    note_launcher(process, texts);
    other_tools_meet(texts);
    other_tools_meet(process->stat.name);
    if (is_excluded(process, texts, *arguments ? arguments : texts))
        facts->gaps |= PF_GAP_EXCLUDED;
    join_rank(process);
    const size_t total = lengths[0] + lengths[1] + lengths[2] + 2;
    free(process->texts);
    process->texts = malloc(total);
    if (process->texts)
        memcpy(process->texts, texts, total);
}

/* A step's processes mostly have the same texts, so each is stored once. */
static uint32_t stored_text(const char *text, size_t length) {
    static struct {
        uint64_t hash;
        uint32_t offset;
    } known[KNOWN_TEXTS];
    uint64_t hash = length;
    for (size_t i = 0; i < length; i++)
        hash = pf_mix(hash ^ hash >> 32 ^ (unsigned char)text[i]);
    const size_t slot = (hash >> 32) % KNOWN_TEXTS;
    if (length && known[slot].hash != hash) {
        known[slot].hash = hash;
        known[slot].offset = pf_spool_text(text, length);
    }
    return length ? known[slot].offset : 0;
}

static uint32_t add_record(struct process *process) {
    struct pf_observed_process *facts = &process->facts;
    if (process->number || !process->texts)
        return process->number;
    if (!facts->parent && process->parent)
        facts->parent = process->parent->number;
    const void *record = pf_spool_try_claim(PF_SECTION_OBSERVED_PROCESS, 1);
    if (!record) {
        observer.record->gaps |= PF_GAP_OBSERVER_LIMIT;
        return 0;
    }
    const size_t *lengths = process->text_lengths;
    const char *arguments = process->texts + lengths[0] + 1;
    facts->exe = stored_text(process->texts, lengths[0]);
    facts->arguments = stored_text(arguments, lengths[1]);
    facts->environment = stored_text(arguments + lengths[1] + 1, lengths[2]);
    facts->launch = stored_text(process->launch, strlen(process->launch));
    free(process->texts);
    process->texts = NULL;
    process->number = (uint32_t)pf_spool_index(PF_SECTION_OBSERVED_PROCESS, record) + 1;
    image_store(process);
    return process->number;
}

/* Its ancestors get theirs first, since each one's totals come to include its own. */
uint32_t image_record(struct process *process) {
    while (!process->number) {
        struct process *oldest = process;
        while (oldest->parent && !oldest->parent->number && oldest->parent->texts)
            oldest = oldest->parent;
        if (!add_record(oldest))
            break;
    }
    return process->number;
}

void image_store(struct process *process) {
    if (process->number)
        memcpy(pf_spool_record(PF_SECTION_OBSERVED_PROCESS, process->number - 1), &process->facts,
               sizeof process->facts);
}
