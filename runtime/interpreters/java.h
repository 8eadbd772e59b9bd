/*
 * HotSpot's frames. The JVM exports tables of its own offsets for debuggers, so it needs no option,
 * and none of its functions is called. Safe in a signal handler.
 */
#pragma once

#include "interpreters/walk.h"

// clang-format off
/* Each has its name here, its C++ class and member, and the class that had it in older releases. */
#define PF_JAVA_MEMBERS(X)                                                                         \
    X(major_version, "Abstract_VM_Version", "_vm_major_version", "")                               \
    X(heaps, "CodeCache", "_heaps", "")                                                            \
    X(array_length, "GrowableArrayBase", "_len", "GenericGrowableArray")                           \
    X(array_data, "GrowableArray<int>", "_data", "")                                               \
    X(heap_memory, "CodeHeap", "_memory", "")                                                      \
    X(heap_segment_map, "CodeHeap", "_segmap", "")                                                 \
    X(heap_segment_bits, "CodeHeap", "_log2_segment_size", "")                                     \
    X(space_low, "VirtualSpace", "_low_boundary", "")                                              \
    X(space_high, "VirtualSpace", "_high_boundary", "")                                            \
    X(blob_name, "CodeBlob", "_name", "")                                                          \
    X(blob_frame_words, "CodeBlob", "_frame_size", "")                                             \
    X(blob_frame_complete, "CodeBlob", "_frame_complete_offset", "")                               \
    X(blob_code, "CodeBlob", "_code_begin", "")                                                    \
    X(compiled_method, "CompiledMethod", "_method", "")                                            \
    X(compiled_scopes, "CompiledMethod", "_scopes_data_begin", "")                                 \
    X(compiled_id, "nmethod", "_compile_id", "")                                                   \
    X(compiled_metadata, "nmethod", "_metadata_offset", "")                                        \
    X(compiled_sites, "nmethod", "_scopes_pcs_offset", "")                                         \
    X(compiled_sites_end, "nmethod", "_dependencies_offset", "")                                   \
    X(site_offset, "PcDesc", "_pc_offset", "")                                                     \
    X(site_scope, "PcDesc", "_scope_decode_offset", "")                                            \
    X(method_constant, "Method", "_constMethod", "")                                               \
    X(constant_pool, "ConstMethod", "_constants", "")                                              \
    X(constant_name, "ConstMethod", "_name_index", "")                                             \
    X(pool_class, "ConstantPool", "_pool_holder", "")                                              \
    X(class_name, "Klass", "_name", "")                                                            \
    X(class_pool, "InstanceKlass", "_constants", "")                                               \
    X(symbol_length, "Symbol", "_length", "")                                                      \
    X(symbol_text, "Symbol", "_body", "")
#define PF_JAVA_SIZES(X) X(pool_bytes, "ConstantPool") X(site_bytes, "PcDesc") X(block_bytes, "HeapBlock")
// clang-format on

/* A member's offset, a static member's address, or a class's size. */
struct pf_java_layout {
#define PF_JAVA_WORD(name, ...) uintptr_t name;
    PF_JAVA_MEMBERS(PF_JAVA_WORD)
    PF_JAVA_SIZES(PF_JAVA_WORD)
};

enum { PF_JAVA_HEAPS = 4 };

struct pf_java {
    struct pf_exports exports;
    bool was_tried, is_ready;
    unsigned version;
    struct pf_java_layout at;
    struct pf_span code; /* around all its heaps of generated code */
    struct pf_code_heap {
        struct pf_span span;
        uintptr_t segment_map;
        unsigned segment_bits;
    } heaps[PF_JAVA_HEAPS];
};

/* java_tables.c. Both complete `facts`. The second reads the JVM's tables, once. */
void pf_java_find(struct pf_java *java, const struct pf_exports *exports,
                  struct pf_interpreter *facts);
void pf_java_prepare(struct pf_java *java, struct pf_peek *peek, struct pf_interpreter *facts);

/* java.c: what the unwinder needs to step through Java's frames, or NULL. */
struct pf_jit *pf_java_follow(const struct pf_java *java, struct pf_script_walk *walk);

/* java_methods.c: these add frames to the unwinder's, and return false for a torn read. */
bool pf_java_push_method(struct pf_script_walk *walk, uintptr_t method);
/* The method that a blob was compiled from, after those that are inlined into it at `pc`. */
bool pf_java_push_compiled(struct pf_script_walk *walk, uintptr_t blob, uintptr_t pc,
                           bool is_interrupted);
