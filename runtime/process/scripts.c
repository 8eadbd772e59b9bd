/* Runs in a signal handler. */
#include "process/scripts.h"

#include "process/modules.h"

enum { MOST_TRIES = 8 };

struct pf_interpreters pf_own_interpreters;

static struct {
    bool is_locked;
    unsigned tries; /* for the next module, which may be only half mapped */
    uint32_t examined;
    uint32_t holders[PF_LANGUAGE_JAVA + 1]; /* each language's module */
    uint64_t unloads;
} search PF_HOT_DATA;

static void drop_unloaded(void) {
    struct pf_interpreters *all = &pf_own_interpreters;
    for (unsigned language = PF_LANGUAGE_PYTHON; language <= PF_LANGUAGE_R; language++) {
        if (search.holders[language] &&
            !pf_module_is_loaded(&pf_own_address_space, search.holders[language])) {
            search.holders[language] = 0;
            PF_STORE(all->languages, all->languages & ~(1U << language));
            all->salt++;
        }
    }
}

static void examine_new_modules(struct pf_peek *peek) {
    struct pf_interpreters *all = &pf_own_interpreters;
    for (; search.examined < PF_LOAD(pf_module_count); search.examined++, search.tries = 0) {
        const uint32_t number = search.examined + 1;
        const struct pf_module *module = &pf_modules[number];
        const unsigned before = all->languages;
        if (!pf_module_is_loaded(&pf_own_address_space, number))
            continue;
        pf_peek_open(peek, 0, NULL);
        if (pf_interpreters_examine(all, peek, module->header, module->bias, module->record) ==
                PF_STILL_LOADING &&
            ++search.tries < MOST_TRIES)
            return;
        if (all->languages != before)
            search.holders[__builtin_ctz(all->languages ^ before)] = number;
    }
}

PF_HOT bool pf_scripts_are_possible(struct pf_peek *peek) {
    const uint64_t unloads = PF_LOAD(pf_own_address_space.unloads);
    if (PF_UNLIKELY(PF_LOAD(search.examined) != PF_LOAD(pf_module_count) ||
                    PF_LOAD(search.unloads) != unloads) &&
        PF_TRY_LOCK(search.is_locked)) {
        search.unloads = unloads;
        drop_unloaded();
        examine_new_modules(peek);
        PF_UNLOCK(search.is_locked);
    }
    return PF_LOAD(pf_own_interpreters.languages);
}

void pf_scripts_after_fork(void) {
    search.is_locked = false;
    pf_interpreters_forget(&pf_own_interpreters);
}
