/* Its parsing of numbers runs in a signal handler. */
#include "base/text.h"

#include <string.h>

static char lower(char c) {
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

/* What a space becomes when it is pasted from a web page. */
static bool is_no_break_space(const char *text) {
    return text[0] == '\xc2' && text[1] == '\xa0';
}

char *pf_trim(char *text) {
    while (is_blank(*text) || is_no_break_space(text))
        text += is_blank(*text) ? 1 : 2;
    char *end = text + strlen(text);
    while (end > text && (is_blank(end[-1]) || (end - text > 1 && is_no_break_space(end - 2))))
        end -= is_blank(end[-1]) ? 1 : 2;
    *end = '\0';
    return text;
}

const char *pf_after(const char *text, const char *prefix) {
    for (; *prefix; text++, prefix++)
        if (lower(*text) != lower(*prefix))
            return NULL;
    return text;
}

bool pf_same(const char *a, const char *b) {
    const char *rest = pf_after(a, b);
    return rest && !*rest;
}

const char *pf_digits(const char *text, unsigned base, uint64_t *value) {
    const char *at = text;
    for (*value = 0;; at++) {
        char c = lower(*at);
        unsigned digit = base;
        if (c >= '0' && c <= '9')
            digit = (unsigned)(c - '0');
        else if (c >= 'a' && c <= 'f')
            digit = (unsigned)(c - 'a') + 10;
        if (digit >= base)
            return at == text ? NULL : at;
        if (__builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return NULL;
    }
}

bool pf_number(const char *text, uint64_t least, uint64_t most, uint64_t *value) {
    const char *rest = pf_digits(text, 10, value);
    return rest && !*rest && *value >= least && *value <= most;
}

enum { WORD_MAX = 48 };

static size_t least_of(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Edits from `a` to `b`, where swapping two neighbours counts as one. */
static size_t edit_distance(const char *a, size_t n, const char *b, size_t m) {
    unsigned char cost[WORD_MAX + 1][WORD_MAX + 1] = {{0}};
    for (size_t i = 0; i <= n; i++) {
        for (size_t j = 0; j <= m; j++) {
            size_t best = i + j;
            if (i && j) {
                best = least_of(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = least_of(best, cost[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1])));
            }
            if (i > 1 && j > 1 && lower(a[i - 1]) == lower(b[j - 2]) &&
                lower(a[i - 2]) == lower(b[j - 1]))
                best = least_of(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[n][m];
}

void pf_nearest_offer(struct pf_nearest *nearest, const char *word) {
    size_t typed = strlen(nearest->typed);
    size_t length = strlen(word);
    if (typed > WORD_MAX || length > WORD_MAX)
        return;
    size_t distance = edit_distance(nearest->typed, typed, word, length);
    if (typed >= 4 && length >= 3 &&
        (pf_after(word, nearest->typed) || pf_after(nearest->typed, word)))
        distance = least_of(distance, 2);
    if (distance > 1 + typed / 4 || (nearest->word[0] && distance >= nearest->distance))
        return;
    nearest->distance = distance;
    memcpy(nearest->word, word, length + 1);
}

bool pf_is_listed(const char *name, size_t length, const char *list) {
    bool named = false;
    bool includes = false;
    bool excludes = false;
    for (size_t size; *(list += strspn(list, " ,\t")); list += size) {
        const bool is_left_out = *list == '!';
        list += is_left_out;
        size = strcspn(list, " ,\t");
        const bool any_rest = size && list[size - 1] == '*';
        const size_t fixed = size - any_rest;
        const bool matches =
            (any_rest ? length >= fixed : length == fixed) && !memcmp(name, list, fixed);
        if (matches && is_left_out)
            return false;
        named |= matches;
        includes |= !is_left_out;
        excludes |= is_left_out;
    }
    return includes ? named : excludes;
}

bool pf_is_listed_program(const char *path, const char *list) {
    const char *slash = strrchr(path, '/');
    return pf_is_listed(path, strlen(path), list) ||
           (slash && pf_is_listed(slash + 1, strlen(slash + 1), list));
}

void pf_remove_own_preloads(char *value) {
    char *kept = value;
    for (const char *entry = value; *(entry += strspn(entry, ": "));) {
        const size_t length = strcspn(entry, ": ");
        const char *slash = memrchr(entry, '/', length);
        if (!pf_after(slash ? slash + 1 : entry, "libperflow_")) {
            if (kept > value)
                *kept++ = ':';
            memmove(kept, entry, length);
            kept += length;
        }
        entry += length;
    }
    *kept = '\0';
}
