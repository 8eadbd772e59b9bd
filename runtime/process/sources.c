#include "process/sources.h"

enum {
#define SWITCH(name, word)
#define SOURCE(name, ...) PLACE_OF_##name,
#include "sources.def"
    SOURCE_COUNT
};

const struct pf_source *pf_sources[SOURCE_COUNT + 1];

void pf_sources_add(const struct pf_source *source) {
    static unsigned count;
    pf_sources[count++] = source;
}
