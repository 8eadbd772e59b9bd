#include "grammar/spec.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *const pf_switch_names[PF_SWITCH_COUNT] = {
#define SWITCH(name, word) word,
#define SOURCE(name, ...)
#include "sources.def"
};

struct parser {
    struct pf_spec *spec;
    const char *text;
    const char *origin;
    char *error;
};

__attribute__((format(printf, 4, 5))) static bool
refuse(struct parser *parser, const char *what, const char *item, const char *remedy, ...) {
    int used = snprintf(parser->error, PF_MESSAGE_MAX, "%s \"%.60s\" in %.40s%.160s. ", what, item,
                        parser->origin, parser->text);
    va_list arguments;
    va_start(arguments, remedy);
    vsnprintf(parser->error + used, PF_MESSAGE_MAX - (size_t)used, remedy, arguments);
    va_end(arguments);
    for (char *c = parser->error; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    return false;
}

static bool add_event(struct parser *parser, const struct pf_event *event) {
    struct pf_spec *spec = parser->spec;
    for (unsigned i = 0; i < spec->event_count; i++)
        if (pf_same(spec->events[i].name, event->name))
            return true;
    if (spec->event_count == PF_MAX_EVENTS)
        return refuse(parser, "no room for event", event->name,
                      "A run counts %d events at most; split them over two runs.", PF_MAX_EVENTS);
    spec->events[spec->event_count++] = *event;
    return true;
}

static bool parse_freq(struct parser *parser, const char *value) {
    uint64_t hz;
    if (!pf_number(value, 1, PF_MAX_HZ, &hz))
        return refuse(parser, "wrong frequency", value,
                      "Give whole samples a second from 1 to %d, such as freq=500.", PF_MAX_HZ);
    parser->spec->hz = (unsigned)hz;
    return true;
}

static bool parse_unwind(struct parser *parser, const char *value) {
    parser->spec->frame_pointers = pf_same(value, "fp");
    return parser->spec->frame_pointers || pf_same(value, "dwarf") ||
           refuse(parser, "unknown unwinder", value, "Use unwind=dwarf or unwind=fp.");
}

static bool parse_heap(struct parser *parser, const char *value) {
    parser->spec->switches[PF_HEAP] = parser->spec->exact_heap = true;
    return pf_same(value, "exact") ||
           refuse(parser, "unknown heap mode", value, "Use heap or heap=exact.");
}

static bool parse_tag(struct parser *parser, const char *value) {
    size_t length = strlen(value);
    if (length == 0 || length > PF_TAG_MAX)
        return refuse(parser, "wrong tag", value, "Give 1 to %d bytes, such as tag=baseline.",
                      PF_TAG_MAX);
    memcpy(parser->spec->tag, value, length + 1);
    return true;
}

static bool parse_native(struct parser *parser, const char *value) {
    struct pf_event event = {.kind = PF_EVENT_NATIVE};
    size_t length = strlen(value);
    if (length == 0 || length >= sizeof event.name || strpbrk(value, " \t"))
        return refuse(parser, "wrong native event", value,
                      "Give a name that libpfm4 knows, such as native=L1D:REPLACEMENT.");
    for (size_t i = 0; i < length; i++)
        event.name[i] = (char)(value[i] >= 'a' && value[i] <= 'z' ? value[i] - 32 : value[i]);
    return add_event(parser, &event);
}

static const struct {
    const char *key;
    const char *example;
    bool (*parse)(struct parser *, const char *);
} settings[] = {
    {"freq", "freq=500", parse_freq},        {"unwind", "unwind=fp", parse_unwind},
    {"heap", "heap=exact", parse_heap},      {"tag", "tag=baseline", parse_tag},
    {"native", "native=NAME", parse_native},
};
enum { SETTING_COUNT = sizeof settings / sizeof *settings };

static bool parse_setting(struct parser *parser, const char *key, const char *value) {
    struct pf_nearest nearest = {.typed = key};
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (pf_same(key, settings[i].key))
            return settings[i].parse(parser, value);
        pf_nearest_offer(&nearest, settings[i].key);
    }
    if (nearest.word[0])
        return refuse(parser, "unknown setting", key, "Did you mean \"%s\"?", nearest.word);
    return refuse(parser, "unknown setting", key,
                  "The settings are freq=, unwind=, native=, heap= and tag=.");
}

static bool parse_word(struct parser *parser, const char *word) {
    for (size_t i = 0; i < PF_SWITCH_COUNT; i++)
        if (pf_same(word, pf_switch_names[i]))
            return parser->spec->switches[i] = true;
    if (pf_same(word, "gpu"))
        return refuse(parser, "there is no tracing of kernels for", word,
                      "Leave it out: every run records how busy its GPUs are.");
    struct pf_event event;
    if (pf_event_find(word, &event))
        return add_event(parser, &event);
    for (size_t i = 0; i < SETTING_COUNT; i++)
        if (pf_same(word, settings[i].key))
            return refuse(parser, "no value for", word, "Write it as %s.", settings[i].example);

    struct pf_nearest nearest = {.typed = word};
    pf_event_suggest(&nearest);
    for (size_t i = 0; i < PF_SWITCH_COUNT; i++)
        pf_nearest_offer(&nearest, pf_switch_names[i]);
    if (nearest.word[0])
        return refuse(parser, "unknown event", word,
                      "Did you mean \"%s\"? `perflow events` lists them.", nearest.word);
    return refuse(parser, "unknown event", word,
                  "`perflow events` lists them; for a name of the CPU's own, write native=%.60s.",
                  word);
}

static bool parse_item(struct parser *parser, char *item) {
    for (const char *c = item; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\t') || *c == '\x7f')
            return refuse(parser, "control character in", item, "Remove it.");
    char *equals = strchr(item, '=');
    if (!equals)
        return !*item || parse_word(parser, item);
    *equals = '\0';
    return parse_setting(parser, pf_trim(item), pf_trim(equals + 1));
}

static bool parse_items(struct parser *parser, const char *text) {
    char copy[PF_SPEC_MAX + 1];
    size_t length = strnlen(text, sizeof copy);
    if (length > PF_SPEC_MAX)
        return refuse(parser, "too long a SPEC,", text, "The limit is %d bytes.", PF_SPEC_MAX);
    memcpy(copy, text, length + 1);
    for (char *item = copy, *next; item; item = next) {
        next = strchr(item, ',');
        if (next)
            *next++ = '\0';
        if (!parse_item(parser, pf_trim(item)))
            return false;
    }
    return true;
}

const char *pf_spec_needs_runtime(const struct pf_spec *spec) {
    for (size_t i = 0; i < PF_SWITCH_COUNT; i++)
        if (spec->switches[i] && i != PF_OFF && i != PF_NOMPI && i != PF_NOPRELOAD)
            return pf_switch_names[i];
    return NULL;
}

bool pf_spec_parse(const char *text, const char *frequency, const char *origin,
                   struct pf_spec *spec, char error[PF_MESSAGE_MAX]) {
    memset(spec, 0, sizeof *spec);
    error[0] = '\0';
    struct parser parser = {spec, text ? text : "", origin, error};
    if (!parse_items(&parser, parser.text))
        return false;
    if (spec->switches[PF_NOPRELOAD] && pf_spec_needs_runtime(spec))
        return refuse(&parser, "nopreload rules out", pf_spec_needs_runtime(spec),
                      "That needs the runtime in the job. Leave out one of the two.");
    if (spec->event_count == 0)
        parse_items(&parser, "cycles,instructions,l1dcm");
    if (spec->hz == 0 && frequency) {
        char copy[64];
        snprintf(copy, sizeof copy, "%s", frequency);
        const char *value = pf_trim(copy);
        parser = (struct parser){spec, frequency, "PERFLOW_SAMPLING_FREQ=", error};
        if (*value && !parse_freq(&parser, value))
            return false;
    }
    if (spec->hz == 0)
        spec->hz = PF_DEFAULT_HZ;
    return true;
}
