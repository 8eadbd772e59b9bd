/*
 * The one way into the spool. Everything but opening is safe in a signal handler, and in any number
 * of threads at once.
 */
#pragma once

#include "spool/layout.h"

#include <stdbool.h>
#include <stddef.h>

/* Creates this image's file in `folder`, `bytes` long at most. */
bool pf_spool_open(const char *folder, uint64_t bytes, const struct pf_spool_plan *plan);

/* In a forked child: moves to a file of its own, keeping the facts, strings and modules. */
bool pf_spool_reopen(void);

/* Gives it a file, if it has none. Only with one thread, and its signals blocked. */
void pf_spool_keep(void);

/* At the end: copies it to a new file in `folder`, for one that has been deleted. */
void pf_spool_move(const char *folder);

/* Unmaps what a new `ulimit -v` leaves no room for. Only after pf_spool_keep. */
void pf_spool_fit(void);

/* On stepping aside: from now on, only changes to pf_spool_process reach the file. */
void pf_spool_detach(void);

/* In a child that has its parent's mapping: from now on, nothing reaches the file. */
void pf_spool_abandon(void);

/* At the end: removes any file. False if that has to stay, because it is being collected. */
bool pf_spool_discard(void);

/* A write to a file that has been cut short raises SIGBUS. This moves such a spool into memory. */
void pf_spool_check(void);

/* Makes room for one more record, or counts a loss and returns NULL. */
void *pf_spool_claim(enum pf_section_kind kind);

/* Makes room for `count` in a row. It counts no loss, so the caller must have another way. */
void *pf_spool_try_claim(enum pf_section_kind kind, uint64_t count);

/* Stores text. Returns 0 if there is no room. */
uint32_t pf_spool_text(const char *text, size_t length);

const struct pf_section *pf_spool_section(enum pf_section_kind kind);
uint64_t pf_spool_count(enum pf_section_kind kind);
uint64_t pf_spool_capacity(enum pf_section_kind kind);
bool pf_spool_holds(uintptr_t address);
void *pf_spool_record(enum pf_section_kind kind, uint64_t index);
uint64_t pf_spool_index(enum pf_section_kind kind, const void *record);
const char *pf_spool_string(uint32_t text, uint32_t *length);
struct pf_process *pf_spool_process(void);
void pf_spool_flag(enum pf_process_flag flag);

/* The next of a chain whose numbers fall. It ends where the program has scribbled on a link. */
static inline uint32_t pf_spool_link(uint32_t number, uint32_t next) {
    return next < number ? next : 0;
}

static inline uint64_t pf_frame(uint32_t module, uint64_t address) {
    return (uint64_t)module << PF_ADDRESS_BITS | (address & ((1ULL << PF_ADDRESS_BITS) - 1));
}
