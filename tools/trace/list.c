#include "trace/list.h"

#include <stdlib.h>

enum { LEAST_ROOM = 64 };

void *pf_list_add(struct pf_list *list, size_t size) {
    if (list->count == list->room) {
        size_t room = list->room + list->room / 2 + LEAST_ROOM;
        void *grown = realloc(list->items, room * size);
        if (!grown)
            return NULL;
        list->items = grown;
        list->room = room;
    }
    return (char *)list->items + list->count++ * size;
}

void pf_list_free(struct pf_list *list) {
    free(list->items);
    *list = (struct pf_list){0};
}
