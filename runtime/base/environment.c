#include "base/environment.h"

#include "base/system.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static char **find(const char *name) {
    size_t length = strlen(name);
    for (char **entry = __environ; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return entry;
    return NULL;
}

const char *pf_getenv(const char *name) {
    char **entry = find(name);
    const char *value = entry ? *entry + strlen(name) + 1 : "";
    return *value ? value : NULL;
}

int pf_getenv_number(const char *const *names) {
    for (; *names; names++) {
        const char *value = pf_getenv(*names);
        uint64_t number;
        if (value && pf_number(value, 0, INT_MAX, &number))
            return (int)number;
    }
    return -1;
}

void pf_setenv(const char *name, const char *value) {
    size_t count = 0;
    while (__environ && __environ[count])
        count++;
    size_t length = strlen(name) + strlen(value) + 2;
    char **grown = pf_allocate((count + 2) * sizeof *grown + length);
    if (!grown)
        return;
    char *text = (char *)(grown + count + 2);
    snprintf(text, length, "%s=%s", name, value);
    char **entry = find(name);
    if (entry) {
        *entry = text;
        return;
    }
    for (size_t i = 0; i < count; i++)
        grown[i] = __environ[i];
    grown[count] = text;
    __environ = grown;
}

void pf_default_env(char *entry) {
    char *equals = entry + strcspn(entry, "=");
    if (!*equals)
        return;
    *equals = '\0';
    if (!find(entry))
        pf_setenv(entry, equals + 1);
    *equals = '=';
}

size_t pf_kept_environment(const char *patterns, char *kept, size_t size) {
    size_t used = 0;
    for (char **entry = __environ; entry && *entry; entry++) {
        size_t length = strlen(*entry) + 1;
        if (used + length <= size && pf_is_listed(*entry, strcspn(*entry, "="), patterns)) {
            memcpy(kept + used, *entry, length);
            used += length;
        }
    }
    return used;
}
