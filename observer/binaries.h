/* The ELF files that the step's processes have loaded. Each is recorded once, for all of them. */
#pragma once

#include "observer.h"

struct frame_index;

struct binary {
    struct binary *next;
    uint64_t device, inode;
    uint64_t fingerprint; /* of its first bytes */
    uint64_t version;     /* of its size and time, where those could be read */
    unsigned users;       /* while it is mapped, no other file can have its inode */
    char *path;           /* as the job knows it */
    uint32_t record;      /* its number in the spool; 0 if it is no ELF file that can be unwound */
    /* ELF addresses. The first is that of the file's start. */
    uint64_t header, code_start, code_end, frame_header;
    struct frame_index *index; /* in place of a frame_header, once it is needed */
    uint64_t bytes;
    bool is_reachable; /* the collector can open it by its path */
    bool is_jitdump, is_no_interpreter;
    bool is_users; /* the user owns it, and so may well rebuild it */
    enum { COPY_NONE, COPY_WANTED, COPY_OVER } copy;
    uint64_t copied_bytes;
};

/* One stretch of a binary in a process. */
struct mapping {
    uintptr_t start, end;
    uint64_t offset;
    uintptr_t header; /* where the start of the same file is mapped */
    struct binary *binary;
    uint32_t module; /* the unwinder's number for this load, or 0 */
};

extern struct binary *binaries;

/* `first` is the mapping of the file's start, and `code` an executable one. May return NULL. */
struct binary *binary_find(struct process *process, const struct proc_mapping *first,
                           const struct proc_mapping *code);

/* Opens the very file, through `process` if that has it mapped and is not NULL. -1 if it cannot. */
int binary_open(const struct binary *binary, const struct process *process);

/* Reads from a mapping, through a cache that all processes share. */
bool binary_read(const struct process *process, const struct mapping *mapping, void *to,
                 uintptr_t from, size_t length);

/* frame_index.c: the FDE that may hold `pc`, in a binary that has no .eh_frame_hdr. */
uintptr_t frame_index_find(const struct process *process, const struct mapping *mapping,
                           uintptr_t pc);

/* copies.c: has a binary copied to the step's folder, if the collector may not find it. */
void copies_want(struct binary *binary);
void copies_continue(bool is_last);
void copy_path(const struct binary *binary, const char *suffix, char *path, size_t size);

/* memory_image.c: writes a file from what a process has mapped of it. */
bool memory_image_write(const struct process *process, const struct binary *binary, int fd);
