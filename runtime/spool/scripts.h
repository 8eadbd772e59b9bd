/* The sections of interpreted code. spool/format.h has the rules for these. */
#pragma once

#include "spool/format.h"

enum pf_language { PF_LANGUAGE_PYTHON = 1, PF_LANGUAGE_R = 2, PF_LANGUAGE_JAVA = 3 };

enum {
    /*
     * The module of a script's frame. Its address is the place of a pf_code in its section, in
     * units of PF_CODE_UNIT, above PF_INSTRUCTION_BITS of an offset into that code's bytecode.
     */
    PF_SCRIPT_MODULE = 0xffff,
    PF_CODE_UNIT = 8,
    PF_INSTRUCTION_BITS = 24,
    /* The observer gives code in no file this module, plus the number of its process. */
    PF_GENERATED_MODULES = 0x8000,
    /* A frame of a process whose binaries are not known. Any other in no module is generated code.
     */
    PF_UNKNOWN_FRAME = 1,
    /* Of a text: a byte of UTF-8 for each unit. Otherwise that many bytes hold a code point. */
    PF_UTF8 = 0,
};

/* A function of a script. Its name, its file and its table of lines follow, padded to a unit. */
struct pf_code {
    uint64_t hash;
    uint32_t next; /* the writer's hash chain */
    int32_t first_line;
    uint32_t lines_bytes;
    uint16_t name_bytes;
    uint16_t file_bytes; /* R has the package there, and Java the class */
    uint8_t name_width;
    uint8_t file_width;
    uint16_t version;
    uint32_t language; /* written last */
};

/* An interpreter in one process image. It is updated in place. */
struct pf_interpreter {
    uint64_t stacks;  /* that were taken in it */
    uint64_t unread;  /* those of them that have only native frames */
    uint32_t process; /* in the observer's spool; numbered from 1 */
    uint32_t module;
    uint32_t language;
    uint16_t version; /* Python's minor one, or Java's major one. 0 if it is unknown. */
    uint16_t is_supported;
};
