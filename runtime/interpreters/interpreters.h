/*
 * Stacks that have a script's frames among the native ones. The runtime and the observer both take
 * theirs here. Safe in a signal handler.
 */
#pragma once

#include "interpreters/java.h"
#include "interpreters/python.h"
#include "interpreters/r.h"

/* Those of one process image. All zero at first. */
struct pf_interpreters {
    unsigned languages; /* a bit for each that has been found */
    uint32_t process;   /* as in pf_interpreter */
    uint64_t salt;      /* keeps its functions apart from another process's, in a cache of both */
    struct pf_found {
        uintptr_t header;
        struct pf_interpreter facts;
        struct pf_interpreter *record; /* from its first stack on */
    } found[PF_LANGUAGE_JAVA + 1];
    struct pf_python python;
    struct pf_r r;
    struct pf_java java;
};

enum pf_examined { PF_NO_INTERPRETER, PF_IS_INTERPRETER, PF_STILL_LOADING };

/* Looks at one binary, whose number in the spool is `module`. One caller at a time. */
enum pf_examined pf_interpreters_examine(struct pf_interpreters *all, struct pf_peek *peek,
                                         uintptr_t header, uintptr_t bias, uint32_t module);

/* In a forked child, whose spool is new. */
void pf_interpreters_forget(struct pf_interpreters *all);

/* Before the native walk: has it follow Java's frames. */
void pf_interpreters_begin(struct pf_interpreters *all, struct pf_script_walk *walk,
                           struct pf_script_thread *thread, struct pf_unwinder *unwinder);

/* After it: whether it should be done again, since Java's frames can now be followed. */
bool pf_interpreters_want_another_walk(struct pf_interpreters *all, struct pf_script_walk *walk);

/* Then this leaves the whole stack in `walk->frames`, and returns its status. */
enum pf_stack_status pf_interpreters_merge(struct pf_interpreters *all, struct pf_script_walk *walk,
                                           enum pf_stack_status status);
