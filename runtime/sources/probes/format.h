/*
 * The plan that `perflow instrument` appends to a program, little-endian. This is its only
 * definition: perflow.instrument.plan reads it, under the rules of spool/format.h.
 *
 * A pf_probe_plan ends the file. Offsets count from the plan's first byte, and text ends in a NUL.
 * Addresses are those in the binary's ELF file.
 */
#pragma once

#include <stdint.h>

enum {
    PF_PROBES_MAGIC = 0x4e4c5050, /* "PPLN" */
    PF_PROBES_VERSION = 1,
};

struct pf_probe_plan {
    uint32_t binaries; /* pf_probed_binary records */
    uint32_t binary_count;
    uint32_t probe_count;
    uint32_t catalog; /* what each probe is, for the collector */
    uint32_t catalog_length;
    uint32_t python;   /* texts: what runs the collector, and the code for its -c */
    uint32_t spec;     /* text: for a run that is given none */
    uint32_t defaults; /* texts of NAME=VALUE, up to an empty one */
    uint32_t openmp;
    uint32_t crc; /* of all before this field */
    uint32_t length;
    uint32_t version;
    uint32_t magic;
};

/* Stubs begin with a pointer for each of these, to the runtime's code for it. */
enum pf_action {
    PF_ACTION_ENTER = 0,
    PF_ACTION_EXIT = 1,
    PF_ACTION_RESUME = 2, /* a function runs again, so all that it called has ended */
    PF_ACTION_ITERATE = 3,
    PF_ACTION_COVER = 4,
    PF_ACTIONS = 5,
};

struct pf_probed_binary {
    uint64_t low; /* the stubs must be within `reach` of all from here to `high` */
    uint64_t high;
    uint64_t reach;
    uint64_t code;  /* any address in its code */
    uint64_t proof; /* the address of a library's build id, or else of its code */
    uint32_t proof_length;
    uint32_t proof_crc;
    uint32_t name; /* text: a library's file name; empty for the program */
    uint32_t first_probe;
    uint32_t probe_count;
    uint32_t stubs;
    uint32_t stubs_length;
    uint32_t flags_length; /* downwards from the stubs: for each probe, a 1 until it has run */
    uint32_t patches;
    uint32_t patch_count;
    uint32_t fixups;
    uint32_t fixup_count;
    uint32_t origins;
    uint32_t origin_count;
};

struct pf_patch {
    uint64_t address;
    uint32_t length;
    uint32_t bytes; /* those that must be there, and then those to put in their place */
};

/* The plan's code is written as if the stubs were at the binary's address 0. */
enum pf_field {
    PF_FIELD_REL32 = 0,
    PF_FIELD_BRANCH = 1, /* of aarch64's b and bl */
    PF_FIELD_PAGE = 2,   /* of its adrp */
};

/* A distance between the stubs and the binary. */
struct pf_fixup {
    uint32_t offset;
    uint16_t field;
    uint16_t is_in_stubs;
};

/* For unwinding: the stubs' code from `offset` to the next record stands for `address`. */
struct pf_origin {
    uint64_t address;
    uint32_t offset;
    uint16_t pushed; /* bytes by which the stack pointer is lower than it is there */
    uint16_t link;   /* if not 0, the link register is saved this far above the stack pointer */
};
