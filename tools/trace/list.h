/* An array that grows. All zeros is an empty one. */
#pragma once

#include <stddef.h>

struct pf_list {
    void *items;
    size_t count, room;
};

/* Adds an item of `size` bytes, for the caller to fill. The others may move. NULL without memory.
 */
void *pf_list_add(struct pf_list *list, size_t size);
void pf_list_free(struct pf_list *list);
