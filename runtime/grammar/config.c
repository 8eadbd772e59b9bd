#include "grammar/config.h"

#include "grammar/spec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY(field, kind, text)                                                                     \
    .name = #field, .offset = offsetof(struct pf_config, field), .type = PF_CONFIG_##kind,         \
    .preset = text

enum { MOST_MB = 1 << 30, MOST_DAYS = 100000 };

static const char *const modes[] = {"off", "request", "auto", NULL};
static const char *const no_or_yes[] = {"no", "yes", NULL};
static const char *const places[] = {"host", "slurm", NULL};
static const char *const arguments_kept[] = {"no", "yes", "requested", NULL};

const struct pf_config_key pf_config_keys[] = {
    {KEY(mode, CHOICE, "request"), .choices = modes},
    {KEY(kill_switch, PATH, "")},
    {KEY(auto_spec, SPEC, "freq=100")},
    {KEY(auto_partitions, TEXT, "*")},
    {KEY(auto_accounts, TEXT, "*")},
    {KEY(auto_users, TEXT, "*")},
    {KEY(auto_percent, NUMBER, "100"), .most = 100},
    {KEY(min_seconds, NUMBER, "60"), .most = 1000000},
    {KEY(epilogue, CHOICE, "no"), .choices = no_or_yes},
    {KEY(exclude_programs, TEXT, "")},
    {KEY(container_launchers, TEXT, PF_DEFAULT_CONTAINER_LAUNCHERS)},
    {KEY(store, PATH, "")},
    {KEY(staff_group, TEXT, "")},
    {KEY(keep_environment, TEXT, PF_DEFAULT_KEPT_ENVIRONMENT)},
    {KEY(keep_arguments, CHOICE, "requested"), .choices = arguments_kept},
    {KEY(spool, PATH, "/var/spool/perflow")},
    {KEY(max_freq, NUMBER, "10000"), .least = 1, .most = PF_MAX_HZ},
    {KEY(spool_mb, NUMBER, "64"), .least = 1, .most = 4096},
    {KEY(spool_user_mb, NUMBER, "8192"), .least = 1, .most = MOST_MB},
    {KEY(store_user_mb, NUMBER, "0"), .most = MOST_MB},
    {KEY(binaries_mb, NUMBER, "4096"), .most = MOST_MB},
    {KEY(keep_samples_days, NUMBER, "0"), .most = MOST_DAYS},
    {KEY(keep_summaries_days, NUMBER, "0"), .most = MOST_DAYS},
    /* Slurm drains a node whose hook blocks for about 65 s. */
    {KEY(collect_seconds, NUMBER, "30"), .most = 50},
    {KEY(collectors, NUMBER, "4"), .least = 1, .most = 256},
    {KEY(collector_mb, NUMBER, "2048"), .least = 512, .most = MOST_MB},
    {KEY(process_users, NUMBER, "4"), .least = 1, .most = 1024},
    {KEY(process_on, CHOICE, "host"), .choices = places},
    {KEY(runtime, PATH, "")},
    {KEY(python, PATH, "")},
    {KEY(slurm_bin, PATH, "/usr/bin")},
};
const size_t pf_config_key_count = sizeof pf_config_keys / sizeof *pf_config_keys;

enum { REASON_MAX = 256 };

static bool choose(const struct pf_config_key *key, const char *value, char *field,
                   char reason[REASON_MAX]) {
    int used = snprintf(reason, REASON_MAX, "%s is \"%.40s\". Give one of:", key->name, value);
    for (uint64_t place = 0; key->choices[place]; place++) {
        if (pf_same(value, key->choices[place])) {
            memcpy(field, &place, sizeof place);
            return true;
        }
        used += snprintf(reason + used, REASON_MAX - (size_t)used, " %s%c", key->choices[place],
                         key->choices[place + 1] ? ',' : '.');
    }
    return false;
}

static bool is_spec(const char *value, char reason[REASON_MAX]) {
    struct pf_spec spec;
    char error[PF_MESSAGE_MAX];
    bool valid = pf_spec_parse(value, NULL, "", &spec, error);
    snprintf(reason, REASON_MAX, "%.*s", REASON_MAX - 1, error);
    return valid;
}

static bool assign(struct pf_config *config, const struct pf_config_key *key, const char *value,
                   char reason[REASON_MAX]) {
    char *field = (char *)config + key->offset;
    if (key->type == PF_CONFIG_CHOICE)
        return choose(key, value, field, reason);
    if (key->type == PF_CONFIG_SPEC && !is_spec(value, reason))
        return false;
    if (key->type == PF_CONFIG_NUMBER) {
        uint64_t number = 0;
        snprintf(reason, REASON_MAX, "%s is \"%.40s\". Give a whole number from %llu to %llu.",
                 key->name, value, (unsigned long long)key->least, (unsigned long long)key->most);
        bool valid = pf_number(value, key->least, key->most, &number);
        memcpy(field, &number, sizeof number);
        return valid;
    }
    if (strlen(value) >= PATH_MAX) {
        snprintf(reason, REASON_MAX, "%s is too long. The limit is %d bytes.", key->name,
                 PATH_MAX - 1);
        return false;
    }
    if (key->type == PF_CONFIG_PATH && *value && *value != '/') {
        snprintf(reason, REASON_MAX, "%s is \"%.80s\". Give a path that starts with /.", key->name,
                 value);
        return false;
    }
    memcpy(field, value, strlen(value) + 1);
    /* A list that is pasted from a page may have no-break spaces between its names. */
    for (char *gap = field; key->type == PF_CONFIG_TEXT && (gap = strstr(gap, "\xc2\xa0"));)
        gap[0] = gap[1] = ' ';
    return true;
}

/* A value ends at a # that follows a blank, unless it is in quotes. */
static char *bare_value(char *value) {
    value = pf_trim(value);
    char *end = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    if (end) {
        const char *rest = end + 1 + strspn(end + 1, " \t");
        if (!*rest || *rest == '#') {
            *end = '\0';
            return value + 1;
        }
    }
    for (char *c = value; *c; c++) {
        if (*c == '#' && (c == value || c[-1] == ' ' || c[-1] == '\t')) {
            *c = '\0';
            break;
        }
    }
    return pf_trim(value);
}

static bool parse_line(struct pf_config *config, char *line, char reason[REASON_MAX]) {
    if (!*line || *line == '#')
        return true;
    char *equals = strchr(line, '=');
    if (!equals) {
        snprintf(reason, REASON_MAX, "\"%.60s\" has no value. Write key = value.", line);
        return false;
    }
    *equals = '\0';
    struct pf_nearest nearest = {.typed = pf_trim(line)};
    for (size_t i = 0; i < pf_config_key_count; i++) {
        const struct pf_config_key *key = &pf_config_keys[i];
        if (pf_same(nearest.typed, key->name)) {
            const char *value = bare_value(equals + 1);
            return assign(config, key, *value ? value : key->preset, reason);
        }
        pf_nearest_offer(&nearest, key->name);
    }
    if (nearest.word[0])
        snprintf(reason, REASON_MAX, "unknown key \"%.60s\". Did you mean \"%s\"?", nearest.typed,
                 nearest.word);
    else
        snprintf(reason, REASON_MAX, "unknown key \"%.60s\". Remove the line.", nearest.typed);
    return false;
}

static bool parse_text(struct pf_config *config, char *text, const char *path, char *error) {
    unsigned number = 1;
    if (pf_after(text, "\xef\xbb\xbf"))
        text += 3;
    for (char *line = text, *next; line; line = next, number++) {
        next = strpbrk(line, "\r\n");
        if (next) {
            size_t ending = next[0] == '\r' && next[1] == '\n' ? 2 : 1;
            *next = '\0';
            next += ending;
        }
        char reason[REASON_MAX];
        if (!parse_line(config, pf_trim(line), reason)) {
            snprintf(error, PF_MESSAGE_MAX, "%.200s, line %u: %s", path, number, reason);
            return false;
        }
    }
    return true;
}

/* Returns what is wrong with the file, or NULL. */
static const char *read_text(const char *path, char *text) {
    FILE *file = fopen(path, "re");
    if (!file)
        return strerror(errno);
    size_t length = fread(text, 1, PF_CONFIG_MAX + 1, file);
    const char *problem = ferror(file) ? strerror(errno) : NULL;
    fclose(file);
    if (length > PF_CONFIG_MAX)
        return "it is larger than 64 KiB";
    text[length] = '\0';
    return strlen(text) < length ? "it is not UTF-8 text (UTF-16, perhaps)" : problem;
}

bool pf_config_load(const char *path, struct pf_config *config, char error[PF_MESSAGE_MAX]) {
    for (size_t i = 0; i < pf_config_key_count; i++)
        assign(config, &pf_config_keys[i], pf_config_keys[i].preset, error);
    error[0] = '\0';
    if (!path)
        return true;
    char *text = malloc(PF_CONFIG_MAX + 1);
    const char *problem = text ? read_text(path, text) : "out of memory";
    if (problem)
        snprintf(error, PF_MESSAGE_MAX,
                 "cannot read %.200s: %s. `perflow site install` writes a working one.", path,
                 problem);
    bool valid = !problem && parse_text(config, text, path, error);
    free(text);
    return valid;
}
