/* Runs in a signal handler. */
#include "interpreters/interpreters.h"

#define BIT(language) (1U << (language))

enum pf_examined pf_interpreters_examine(struct pf_interpreters *all, struct pf_peek *peek,
                                         uintptr_t header, uintptr_t bias, uint32_t module) {
    struct pf_exports exports;
    if (!pf_exports_open(&exports, peek, header, bias))
        return PF_STILL_LOADING;
    struct pf_interpreter facts = {.module = module};
    if (pf_export(&exports, "PyEval_EvalCode").start)
        facts.language = PF_LANGUAGE_PYTHON;
    else if (pf_export(&exports, "R_tryEval").start)
        facts.language = PF_LANGUAGE_R;
    else if (pf_export(&exports, "gHotSpotVMStructs").start)
        facts.language = PF_LANGUAGE_JAVA;
    else
        return PF_NO_INTERPRETER;
    if (all->languages & BIT(facts.language))
        return PF_IS_INTERPRETER;
    if (facts.language == PF_LANGUAGE_PYTHON)
        pf_python_find(&all->python, &exports, &facts);
    else if (facts.language == PF_LANGUAGE_R)
        pf_r_find(&all->r, &exports, &facts);
    else
        pf_java_find(&all->java, &exports, &facts);
    all->found[facts.language] = (struct pf_found){header, facts, NULL};
    PF_STORE(all->languages, all->languages | BIT(facts.language));
    return PF_IS_INTERPRETER;
}

void pf_interpreters_forget(struct pf_interpreters *all) {
    if (!all->languages)
        return;
    pf_codes_forget();
    all->salt++;
    for (unsigned language = PF_LANGUAGE_PYTHON; language <= PF_LANGUAGE_JAVA; language++)
        all->found[language].record = NULL;
}

/* Two threads may each claim a record. Readers add them up. */
static void count(struct pf_interpreters *all, enum pf_language language, bool is_read) {
    struct pf_found *found = &all->found[language];
    struct pf_interpreter *record =
        PF_LOAD(found->record) ?: pf_spool_try_claim(PF_SECTION_INTERPRETER, 1);
    if (!record)
        return;
    PF_STORE(found->record, record);
    record->process = all->process;
    record->module = found->facts.module;
    record->language = language;
    record->version = found->facts.version;
    record->is_supported = found->facts.is_supported;
    PF_ADD(record->stacks, 1);
    if (!is_read)
        PF_ADD(record->unread, 1);
}

void pf_interpreters_begin(struct pf_interpreters *all, struct pf_script_walk *walk,
                           struct pf_script_thread *thread, struct pf_unwinder *unwinder) {
    walk->thread = thread;
    walk->unwinder = unwinder;
    walk->salt = all->salt;
    pf_peek_open(&walk->peek, thread->tid, &thread->trail);
    unwinder->jit = pf_java_follow(&all->java, walk);
}

static bool has_module(const struct pf_unwinder *unwinder, uint32_t module) {
    for (unsigned depth = 0; depth < unwinder->depth; depth++)
        if (pf_module_of(unwinder->frames[depth]) == module)
            return true;
    return false;
}

/*
 * Finds the native frame that holds each anchor. Frames beyond the end of a short native stack go
 * at its end. From outside, the thread may have gone deeper since its native stack was copied: a
 * frame whose anchor is then in none of the interpreter's frames stays with its caller.
 */
static bool place(struct pf_script_stack *stack, const struct pf_unwinder *unwinder,
                  uint32_t module, enum pf_stack_status status) {
    unsigned holder = unwinder->depth - 1;
    bool is_placed = status != PF_STACK_COMPLETE;
    for (unsigned number = stack->depth; number-- > 0;) {
        const uintptr_t anchor = stack->frames[number].anchor;
        unsigned depth = holder;
        while (anchor && depth > 0 && unwinder->visited[depth].sp > anchor)
            depth--;
        if (anchor && unwinder->visited[depth].sp <= anchor &&
            pf_module_of(unwinder->frames[depth]) == module) {
            holder = depth;
            is_placed = true;
        }
        if (!is_placed)
            return false;
        stack->frames[number].holder = holder;
    }
    return true;
}

static void read_stack(struct pf_interpreters *all, struct pf_script_walk *walk,
                       enum pf_language language, enum pf_stack_status status) {
    const struct pf_interpreter *facts = &all->found[language].facts;
    struct pf_script_stack *stack = &walk->stacks[language - PF_LANGUAGE_PYTHON];
    stack->depth = 0;
    stack->is_cut = false;
    if (!(PF_LOAD(all->languages) & BIT(language)))
        return;
    const bool is_inside = has_module(walk->unwinder, facts->module);
    if (!is_inside && status == PF_STACK_COMPLETE)
        return;
    walk->peek.has_failed = false;
    const bool is_read =
        facts->is_supported && !walk->thread->has_moved &&
        (language == PF_LANGUAGE_PYTHON ? pf_python_walk(&all->python, walk, stack)
                                        : pf_r_walk(&all->r, walk, stack, facts->module)) &&
        place(stack, walk->unwinder, facts->module, status);
    if (!is_read) {
        stack->depth = 0;
        stack->is_cut = false;
    }
    if (is_inside || stack->depth)
        count(all, language, is_read);
}

/* The JVM's tables are read once it has run generated code, since it has filled them by then. */
bool pf_interpreters_want_another_walk(struct pf_interpreters *all, struct pf_script_walk *walk) {
    if (!(PF_LOAD(all->languages) & BIT(PF_LANGUAGE_JAVA)) || walk->unwinder->jit ||
        !has_module(walk->unwinder, 0))
        return false;
    pf_java_prepare(&all->java, &walk->peek, &all->found[PF_LANGUAGE_JAVA].facts);
    walk->unwinder->jit = pf_java_follow(&all->java, walk);
    return walk->unwinder->jit;
}

static void count_java(struct pf_interpreters *all, const struct pf_unwinder *unwinder,
                       enum pf_stack_status status) {
    const bool has_unnamed = has_module(unwinder, 0);
    if (has_unnamed || has_module(unwinder, PF_SCRIPT_MODULE) ||
        has_module(unwinder, all->found[PF_LANGUAGE_JAVA].facts.module))
        count(all, PF_LANGUAGE_JAVA, !has_unnamed || status != PF_STACK_INCOMPLETE);
}

enum pf_stack_status pf_interpreters_merge(struct pf_interpreters *all, struct pf_script_walk *walk,
                                           enum pf_stack_status status) {
    const struct pf_unwinder *unwinder = walk->unwinder;
    if (PF_LOAD(all->languages) & BIT(PF_LANGUAGE_JAVA))
        count_java(all, unwinder, status);
    read_stack(all, walk, PF_LANGUAGE_PYTHON, status);
    read_stack(all, walk, PF_LANGUAGE_R, status);
    unsigned taken[2] = {0, 0};
    walk->depth = 0;
    for (unsigned depth = 0; depth < unwinder->depth; depth++) {
        walk->frames[walk->depth++] = unwinder->frames[depth];
        for (unsigned which = 0; which < 2; which++) {
            const struct pf_script_stack *stack = &walk->stacks[which];
            for (; taken[which] < stack->depth && stack->frames[taken[which]].holder == depth;
                 taken[which]++)
                if (stack->frames[taken[which]].frame)
                    walk->frames[walk->depth++] = stack->frames[taken[which]].frame;
            if (stack->is_cut && taken[which] == stack->depth)
                return PF_STACK_TRUNCATED;
        }
    }
    /* The script's frames lead to its root, even where the native ones were too many. */
    const bool ends_in_script = pf_module_of(walk->frames[walk->depth - 1]) == PF_SCRIPT_MODULE;
    const bool is_generated = !pf_module_of(unwinder->frames[unwinder->depth - 1]);
    return taken[0] + taken[1] && ends_in_script && (status == PF_STACK_TRUNCATED || is_generated)
               ? PF_STACK_COMPLETE
               : status;
}
