#include "sources/probes/probes.h"

#include "base/environment.h"
#include "base/libc.h"
#include "base/objects.h"
#include "process/modules.h"
#include "process/sources.h"
#include "process/ticks.h"
#include "sources/probes/calls.h"
#include "sources/probes/patch.h"
#include "sources/probes/plan.h"
#include "sources/probes/stubs.h"
#include "sources/probes/thunks.h"
#include "sources/probes/trees.h"
#include "spool/spool.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

uint64_t pf_vector_state;

static const struct pf_probe_plan *plan;
/* Of each binary that is patched: its number in the spool. */
static uint32_t modules[PF_MAX_PROBED];

/* One process speaks for its node. */
static void warn(const char *library, const char *problem, const char *outcome) {
    static const char *const local_ranks[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                              "SLURM_LOCALID", NULL};
    if (pf_getenv_number(local_ranks) <= 0)
        pf_print(STDERR_FILENO, "perflow: %s %s. %s\n", *library ? library : "this program",
                 problem, outcome);
}

/* The first object is the program. */
static bool names_us(const struct pf_object *program, void *linked) {
    for (const Elf64_Dyn *entry = program->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED &&
            strcmp(program->names + entry->d_un.d_val, "libperflow_mpi_sampler.so") == 0)
            *(bool *)linked = true;
    return true;
}

const struct pf_probe_plan *pf_probes_load(void) {
    bool linked = false;
    pf_objects_visit(names_us, &linked);
    if (!linked)
        return NULL;
    const char *problem;
    plan = pf_probe_plan_read(&problem);
    if (!plan) {
        warn("", problem, "Its calls are not counted. Run `perflow instrument` again.");
        return NULL;
    }
    for (char *entry = pf_probe_plan_at(plan, plan->defaults); *entry; entry += strlen(entry) + 1)
        pf_default_env(entry);
    return plan;
}

static uint64_t vector_state(void) {
#ifdef __x86_64__
    enum { LEAST_BYTES = 576, LAST_COMPONENT = 7 };
    unsigned size, offset, features, unused;
    __cpuid(1, size, offset, features, unused);
    if (!(features & bit_OSXSAVE))
        return 0;
    uint64_t bytes = LEAST_BYTES;
    for (unsigned component = 2; component <= LAST_COMPONENT; component++) {
        __cpuid_count(0xd, component, size, offset, features, unused);
        bytes = pf_max(bytes, offset + size);
    }
    return bytes;
#else
    enum { HAS_SVE = 1 << 22 };
    return pf_auxv(AT_HWCAP) & HAS_SVE;
#endif
}

static const struct pf_probed_binary *binary_at(uint32_t number) {
    return (const struct pf_probed_binary *)pf_probe_plan_at(plan, plan->binaries) + number;
}

static struct pf_probe *claim_records(void) {
    void *catalog = pf_spool_try_claim(PF_SECTION_CATALOG, plan->catalog_length);
    if (!catalog)
        return NULL;
    memcpy(catalog, pf_probe_plan_at(plan, plan->catalog), plan->catalog_length);
    return pf_spool_try_claim(PF_SECTION_PROBE, plan->probe_count);
}

static void record_into(struct pf_probe *records) {
    for (uint32_t number = 0; records && number < plan->binary_count; number++) {
        const struct pf_probed_binary *binary = binary_at(number);
        for (uint32_t i = 0; i < binary->probe_count; i++)
            records[binary->first_probe + i].module = modules[number];
    }
    PF_STORE(pf_probe_records, records);
}

void pf_probes_begin(void) {
    struct pf_probe *records = plan->binary_count <= PF_MAX_PROBED ? claim_records() : NULL;
    if (!records) {
        warn("", "has more probes than its spool has room for",
             "Its calls are not counted. Raise PERFLOW_SPOOL_KB, or instrument less.");
        return;
    }
    pf_vector_state = vector_state();
    for (uint32_t number = 0; number < plan->binary_count; number++) {
        uintptr_t code = 0;
        const char *problem = pf_patch_binary(plan, binary_at(number), &code);
        if (problem)
            warn(
                pf_probe_plan_at(plan, binary_at(number)->name), problem,
                "It is left alone, and its calls are not counted. Run `perflow instrument` again.");
        else
            modules[number] = pf_modules[pf_module_at(code)].record ?: UINT32_MAX;
    }
    record_into(records);
}

static void in_child(bool is_profiled) {
    if (!pf_probe_records)
        return;
    pf_own_tree = NULL;
    record_into(is_profiled ? claim_records() : NULL);
}

static bool plan_sections(const struct pf_spec *spec, struct pf_spool_plan *spool) {
    (void)spec;
    if (!plan)
        return false;
    spool->needs[PF_SECTION_REGION] =
        (struct pf_section_need){sizeof(struct pf_region), .fraction = 4};
    spool->needs[PF_SECTION_PROBE] = (struct pf_section_need){
        sizeof(struct pf_probe), .fraction = 16,
        .most_bytes = (uint32_t)pf_min(plan->probe_count * sizeof(struct pf_probe), UINT32_MAX),
        .is_all_or_none = true};
    spool->needs[PF_SECTION_CATALOG] = (struct pf_section_need){
        1, .fraction = 16, .most_bytes = plan->catalog_length, .is_all_or_none = true};
    return true;
}

const struct pf_source pf_probes_source = {
    .plan = plan_sections, .in_child = in_child, .thread_end = pf_probes_end_thread};
