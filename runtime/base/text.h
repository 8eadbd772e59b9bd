/* Parsing and matching of text. ASCII only, whatever the locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PF_MESSAGE_MAX = 512 };

/* Cuts the blanks around `text`, in place. */
char *pf_trim(char *text);

/* Equality without regard to letter case. */
bool pf_same(const char *a, const char *b);

/* What follows `prefix` in `text`, in any letter case, or NULL. */
const char *pf_after(const char *text, const char *prefix);

/* Reads digits in base 10 or 16. Returns what follows them, or NULL for none and for overflow. */
const char *pf_digits(const char *text, unsigned base, uint64_t *value);

/* Whether all of `text` is a decimal number from `least` to `most`. */
bool pf_number(const char *text, uint64_t least, uint64_t most, uint64_t *value);

/*
 * Whether the first `length` bytes of `name` are in a list, which has blanks or commas between its
 * words. A final * matches any rest. A word that starts with ! leaves names out, and a list of only
 * those has all others.
 */
bool pf_is_listed(const char *name, size_t length, const char *list);

/* Whether a program is in a list, by its path or by the last part of that. */
bool pf_is_listed_program(const char *path, const char *list);

/* Takes PerFlow's libraries out of a value of LD_PRELOAD, in place. */
void pf_remove_own_preloads(char *value);

/* Finds the known word that a mistyped one is closest to. */
struct pf_nearest {
    const char *typed;
    size_t distance;
    char word[64]; /* empty while nothing is close enough to suggest */
};

void pf_nearest_offer(struct pf_nearest *nearest, const char *word);
