/* Opening an event runs in a signal handler. Encoding one does not. */
#include "grammar/perf_events.h"

#include "base/objects.h"
#include "base/system.h"

#include <dlfcn.h>

/* libpfm4's pfm_perf_encode_arg_t and constants, so that building needs none of its headers. */
struct pfm_request {
    struct perf_event_attr *attr;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};
enum { PFM_USER_LEVEL = 0x8, PFM_FOR_PERF_EVENT = 1 };
typedef int pfm_encoder(const char *, int, int, struct pfm_request *);

static pfm_encoder *load_libpfm(void) {
    void *(*open_library)(const char *, int) = pf_find_symbol("dlopen");
    void *(*find)(void *, const char *) = pf_find_symbol("dlsym");
    char *(*last_error)(void) = pf_find_symbol("dlerror");
    if (!open_library || !find || !last_error)
        return NULL;
    void *library = open_library("libpfm.so.4", RTLD_LAZY | RTLD_LOCAL);
    int (*initialize)(void) = library ? find(library, "pfm_initialize") : NULL;
    pfm_encoder *encode =
        initialize && initialize() == 0 ? find(library, "pfm_get_os_event_encoding") : NULL;
    last_error(); /* or the program's next dlerror would report our failure */
    return encode;
}

static bool encode_native(const char *names, struct perf_event_attr *attr) {
    pfm_encoder *encode = load_libpfm();
    char name[PF_EVENT_NAME_MAX];
    while (encode && (names = pf_next_word(names, name))) {
        /* libpfm4 may know a longer structure than these headers do. */
        struct {
            struct perf_event_attr attr;
            char newer_fields[128];
        } native = {.attr.size = sizeof native.attr};
        struct pfm_request request = {.attr = &native.attr, .size = sizeof request};
        if (encode(name, PFM_USER_LEVEL, PFM_FOR_PERF_EVENT, &request) == 0) {
            attr->type = native.attr.type;
            attr->config = native.attr.config;
            attr->config1 = native.attr.config1;
            attr->config2 = native.attr.config2;
            return true;
        }
    }
    return false;
}

bool pf_perf_encode(const struct pf_event *event, struct perf_event_attr *attr) {
    *attr = (struct perf_event_attr){
        .size = sizeof *attr,
        .type = event->type,
        .config = event->config,
        .read_format =
            PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
    };
    if (event->kind == PF_EVENT_UNMAPPED ||
        (event->kind == PF_EVENT_NATIVE &&
         !encode_native(event->native ? event->native : event->name, attr)))
        return false;
    /* These two happen in the kernel only. Without it they would read 0, not "unavailable". */
    bool in_kernel =
        attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                             attr->config == PERF_COUNT_SW_CPU_MIGRATIONS);
    attr->exclude_kernel = attr->exclude_hv = !in_kernel;
    return true;
}

int pf_perf_open(const struct perf_event_attr *attr, int group) {
    return (int)pf_syscall(perf_event_open, attr, 0, -1, group, PERF_FLAG_FD_CLOEXEC);
}
