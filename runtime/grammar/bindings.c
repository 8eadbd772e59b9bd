/*
 * The grammars for Python (libperflow_grammar.so). Each answer is lines of tab-separated fields, so
 * that no structure is declared twice. A function that refuses its input writes the reason instead.
 */
#include "grammar/config.h"
#include "grammar/libraries.h"
#include "grammar/perf_events.h"
#include "grammar/spec.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT bool perflow_explain_spec(const char *text, const char *frequency, const char *origin,
                                 char *answer, size_t size) {
    struct pf_spec spec;
    if (size < PF_MESSAGE_MAX || !pf_spec_parse(text, frequency, origin, &spec, answer))
        return false;
    FILE *out = fmemopen(answer, size, "w");
    if (!out)
        return false;
    for (unsigned i = 0; i < spec.event_count; i++)
        fprintf(out, "event\t%s\n", spec.events[i].name);
    for (unsigned i = 0; i < PF_SWITCH_COUNT; i++)
        if (spec.switches[i])
            fprintf(out, "switch\t%s%s\n", pf_switch_names[i],
                    i == PF_HEAP && spec.exact_heap ? "=exact" : "");
    for (const struct pf_source_library *each = NULL; (each = pf_next_library(&spec, each));)
        fprintf(out, "%s\t%s\n", each->comes_first ? "first" : "last", each->file);
    fprintf(out, "hz\t%u\nunwind\t%s\ntag\t%s\n", spec.hz, spec.frame_pointers ? "fp" : "dwarf",
            spec.tag);
    return fclose(out) == 0;
}

EXPORT bool perflow_explain_config(const char *path, char *answer, size_t size) {
    struct pf_config config;
    if (size < PF_MESSAGE_MAX || !pf_config_load(path, &config, answer))
        return false;
    FILE *out = fmemopen(answer, size, "w");
    if (!out)
        return false;
    for (size_t i = 0; i < pf_config_key_count; i++) {
        const struct pf_config_key *key = &pf_config_keys[i];
        const void *field = (const char *)&config + key->offset;
        if (key->type == PF_CONFIG_CHOICE)
            fprintf(out, "%s\t%s\n", key->name, key->choices[*(const uint64_t *)field]);
        else if (key->type == PF_CONFIG_NUMBER)
            fprintf(out, "%s\t%llu\n", key->name, (unsigned long long)*(const uint64_t *)field);
        else
            fprintf(out, "%s\t%s\n", key->name, (const char *)field);
    }
    return fclose(out) == 0;
}

EXPORT bool perflow_list_events(char *answer, size_t size) {
    FILE *out = fmemopen(answer, size, "w");
    if (!out)
        return false;
    for (size_t i = 0; i < pf_known_event_count; i++) {
        const struct pf_known_event *known = &pf_known_events[i];
        fprintf(out, "%s\t%s\t%s\t%s\n", known->name, known->papi, known->aliases, known->meaning);
    }
    return fclose(out) == 0;
}

/* Opens the first event of a SPEC as the runtime would. Answers with errno and its encoding. */
EXPORT bool perflow_probe_event(const char *text, char *answer, size_t size) {
    struct pf_spec spec;
    if (size < PF_MESSAGE_MAX || !pf_spec_parse(text, NULL, "", &spec, answer))
        return false;
    struct pf_formula formula;
    struct perf_event_attr attrs[PF_MAX_COUNTERS];
    const unsigned count = pf_perf_encode(&spec.events[0], &formula, attrs);
    int error = count ? 0 : ENOENT;
    for (unsigned i = 0; i < count && !error; i += formula.pmus) {
        const int fd = pf_perf_open(&attrs[i], -1);
        error = fd < 0 ? errno : 0;
        if (fd >= 0)
            close(fd);
    }
    snprintf(answer, size, "%d\t%s\n", error, formula.text);
    return true;
}

/* Whether it lacks instructions that DuckDB's wheels use. */
EXPORT bool perflow_cpu_is_old(void) {
#ifdef __x86_64__
    return !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2");
#else
    return false;
#endif
}
