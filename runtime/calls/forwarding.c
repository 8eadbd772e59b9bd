#include "calls/forwarding.h"

#include "base/objects.h"
#include "calls/optional_symbols.h"
#include "process/state.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

enum { MOST_DEPENDENCIES = 256 };

static unsigned linked_objects;

static bool note_linked(const struct pf_object *object, void *unused) {
    (void)unused;
    linked_objects = object->position + 1;
    return false;
}

void pf_routes_begin(void) {
    pf_objects_visit(note_linked, NULL);
    pf_clear_weak_references();
}

struct search {
    const char *name;
    void *found;
    unsigned position, definers;
    /* One of the library's other functions, which the loader has bound for this caller. */
    const char *sibling;
    void *sibling_address;
};

static bool count_definers(const struct pf_object *object, void *data) {
    struct search *search = data;
    void *function = object->follows_us ? pf_object_symbol(object, search->name) : NULL;
    if (function && !search->definers++) {
        search->found = function;
        search->position = object->position;
    }
    return function && object->position < linked_objects;
}

static void find_sibling(const struct pf_object *caller, struct search *search) {
    for (unsigned table = 0; table < 2; table++) {
        for (size_t i = 0; i < caller->relocations[table].count; i++) {
            const Elf64_Rela *relocation = &caller->relocations[table].first[i];
            const char *name =
                caller->names + caller->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
            if (pf_family_of(name) != pf_family_of(search->name))
                continue;
            void *bound;
            memcpy(&bound, (const void *)(caller->bias + relocation->r_offset), sizeof bound);
            struct pf_object owner;
            if (pf_object_at((uintptr_t)bound, &owner) && owner.follows_us &&
                pf_object_symbol(&owner, name) == bound) {
                search->sibling = name;
                search->sibling_address = bound;
                return;
            }
        }
    }
}

/* A library that has the sibling, and is not where the sibling came from, is another copy. */
static bool is_fit(const struct pf_object *object, void *data) {
    struct search *search = data;
    void *function = object->follows_us ? pf_object_symbol(object, search->name) : NULL;
    void *sibling = search->sibling ? pf_object_symbol(object, search->sibling) : NULL;
    if (!function || (sibling && sibling != search->sibling_address))
        return false;
    search->found = function;
    return true;
}

static bool is_named(const struct pf_object *object, void *data) {
    struct pf_object *wanted = data;
    if (strcmp(object->soname, wanted->soname) != 0 && strcmp(object->path, wanted->soname) != 0)
        return false;
    *wanted = *object;
    return true;
}

/* Breadth first, as the loader searches. */
static bool search_dependencies(const struct pf_object *caller, struct search *search) {
    uintptr_t queue[MOST_DEPENDENCIES] = {caller->start};
    struct pf_object object;
    for (unsigned next = 0, count = 1; next < count && pf_object_at(queue[next], &object); next++) {
        if (is_fit(&object, search))
            return true;
        for (const Elf64_Dyn *entry = object.dynamic; entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag != DT_NEEDED)
                continue;
            struct pf_object needed = {.soname = object.names + entry->d_un.d_val};
            if (!pf_objects_visit(is_named, &needed))
                continue;
            unsigned place = 0;
            while (place < count && queue[place] != needed.start)
                place++;
            if (place == count && count < MOST_DEPENDENCIES)
                queue[count++] = needed.start;
        }
    }
    return false;
}

/* Only the loader knows which of the libraries that dlopen brought are global. */
static void *global_definition(const char *name) {
    void *(*look_up)(void *, const char *) = pf_find_symbol("dlsym");
    char *(*take_error)(void) = pf_find_symbol("dlerror");
    void *function = look_up && take_error ? look_up(RTLD_NEXT, name) : NULL;
    if (!function && take_error)
        take_error();
    return function;
}

static void choose(uintptr_t address, struct search *search) {
    struct pf_object caller;
    bool known = pf_object_at(address, &caller);
    if (known)
        find_sibling(&caller, search);
    void *global = search->sibling ? NULL : global_definition(search->name);
    if (global)
        search->found = global;
    else if (!known || !search_dependencies(&caller, search))
        pf_objects_visit(is_fit, search);
}

/* After a dlclose, another binary may be where this one was. Routes are reused, never freed. */
static struct pf_route *renew_route(struct pf_family *family, uintptr_t address) {
    struct pf_object caller;
    if (!pf_object_at(address, &caller)) { /* generated code */
        caller.start = address >> 20 << 20;
        caller.end = caller.start + (1 << 20);
    }
    struct pf_route *route = PF_LOAD(family->routes);
    while (route && (route->start != caller.start || route->end != caller.end))
        route = route->next;
    if (!route) {
        route = pf_allocate(sizeof *route + family->count * sizeof *route->functions);
        if (!route)
            return NULL;
        *route = (struct pf_route){PF_LOAD(family->routes), caller.start, caller.end, 0};
        while (!PF_SWAP_IF(family->routes, route->next, route))
            ;
        pf_clear_weak_references();
    }
    for (unsigned number = 0; number < family->count; number++)
        PF_STORE(route->functions[number], NULL);
    PF_STORE(route->unloads, PF_LOAD(pf_own_address_space.unloads));
    return route;
}

__attribute__((noinline)) static void *resolve(struct pf_family *family, unsigned number,
                                               uintptr_t caller, struct pf_route *route) {
    int saved = errno;
    pf_start();
    struct search search = {.name = family->name(number)};
    pf_objects_visit(count_definers, &search);
    if (search.found && search.position < linked_objects) {
        PF_STORE(family->linked[number], search.found);
    } else {
        if (search.definers > 1)
            choose(caller, &search);
        route = route ? route : renew_route(family, caller);
        if (route)
            PF_STORE(route->functions[number], search.found);
    }
    errno = saved;
    return search.found;
}

void *pf_route_find(struct pf_family *family, unsigned number, uintptr_t caller) {
    struct pf_route *route = PF_LOAD(family->routes);
    while (route && (caller < route->start || caller >= route->end ||
                     PF_LOAD(route->unloads) != PF_LOAD(pf_own_address_space.unloads)))
        route = route->next;
    void *function = route ? PF_LOAD(route->functions[number]) : NULL;
    return function ? function : resolve(family, number, caller, route);
}
