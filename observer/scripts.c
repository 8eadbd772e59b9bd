#include "scripts.h"

#include "maps.h"

#include <stdlib.h>

enum { GIL_READS_PER_LOOK = 4 };

static struct pf_peek peek;

static struct pf_interpreters *interpreters_of(const struct process *process) {
    return process->maps ? process->maps->interpreters : NULL;
}

static bool is_known(const struct pf_interpreters *all, uintptr_t header) {
    for (unsigned language = PF_LANGUAGE_PYTHON; language <= PF_LANGUAGE_JAVA; language++)
        if (all->found[language].header == header)
            return true;
    return false;
}

void scripts_examine(struct process *process) {
    static uint64_t last_salt;
    static struct pf_interpreters fresh;
    struct maps *maps = process->maps;
    struct pf_interpreters *all = maps->interpreters ?: &fresh;
    for (size_t i = 0; i < maps->count; i++) {
        const struct mapping *mapping = &maps->mappings[i];
        struct binary *binary = mapping->binary;
        if (mapping->start != mapping->header || binary->is_no_interpreter ||
            is_known(all, mapping->header))
            continue;
        pf_peek_open(&peek, live_tid(process), NULL);
        binary->is_no_interpreter =
            pf_interpreters_examine(all, &peek, mapping->header, mapping->header - binary->header,
                                    binary->record) == PF_NO_INTERPRETER &&
            !peek.has_failed;
    }
    if (!fresh.languages)
        return;
    fresh.salt = pf_mix(++last_salt);
    maps->interpreters = malloc(sizeof fresh);
    if (maps->interpreters)
        *maps->interpreters = fresh;
    fresh = (struct pf_interpreters){0};
}

bool scripts_need_prompt_reads(const struct process *process) {
    const struct pf_interpreters *all = interpreters_of(process);
    return all && (all->found[PF_LANGUAGE_PYTHON].facts.is_supported ||
                   all->found[PF_LANGUAGE_R].facts.is_supported);
}

/* glibc tells the kernel of a list that is inside each thread's struct pthread. */
static uintptr_t address_in_pthread(int tid) {
    uintptr_t list = 0;
    size_t bytes;
    return syscall(SYS_get_robust_list, tid, &list, &bytes) == 0 ? list : 0;
}

struct pf_script_thread *scripts_thread(struct thread *thread) {
    struct pf_interpreters *all = interpreters_of(thread->process);
    if (all && !thread->script)
        thread->script = calloc(1, sizeof *thread->script);
    if (!all || !thread->script)
        return NULL;
    all->process = image_record(thread->process);
    thread->script->tid = thread->tid;
    thread->script->is_main = thread->tid == thread->process->pid;
    thread->script->self = thread->script->self ?: address_in_pthread(thread->tid);
    return thread->script;
}

static bool waits_for_gil(struct thread *thread) {
    struct maps *maps = thread->process->maps;
    if (sleeps_state(thread) != ASLEEP || !thread->call.pc || thread->call.number != SYS_futex)
        return false;
    if (!maps->gil.start) {
        pf_peek_open(&peek, thread->tid, NULL);
        maps->gil = pf_python_gil(&maps->interpreters->python, &peek);
    }
    return thread->call.arguments[0] >= maps->gil.start &&
           thread->call.arguments[0] < maps->gil.end;
}

/* A thread that waits for the GIL wakes every 5 ms to ask for it, so it is always an active one. */
static void look_at_gil(struct process *process, uint64_t interval_ns) {
    unsigned active = 0;
    for (const struct thread *thread = process->threads; thread; thread = thread->next)
        active += thread->is_active;
    const unsigned stride = (active + GIL_READS_PER_LOOK - 1) / GIL_READS_PER_LOOK;
    unsigned turn = (unsigned)(pf_mix(observer.now) >> 40);
    for (struct thread *thread = process->threads; active > 1 && thread; thread = thread->next) {
        if (thread->is_active && turn++ % stride == 0 && waits_for_gil(thread) &&
            thread_record(thread)) {
            struct pf_observed_thread *record =
                pf_spool_record(PF_SECTION_OBSERVED_THREAD, thread->number);
            record->gil_ns += stride * interval_ns;
        }
    }
}

void scripts_look_at_gil(uint64_t interval_ns) {
    for (struct process *process = processes; process; process = process->next) {
        const struct pf_interpreters *all = interpreters_of(process);
        if (all && all->found[PF_LANGUAGE_PYTHON].facts.is_supported && !process->is_gone &&
            process->thread_count > 1)
            look_at_gil(process, interval_ns);
    }
}
