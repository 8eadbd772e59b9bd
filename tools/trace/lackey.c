/* Turns the lines of Valgrind's Lackey into records: "I  0401b7a0,1", and " L", " S" or " M". */
#include <stdbool.h>
#include <stddef.h>

#include "trace/record.h"

/* One thread's. */
struct parsed {
    /* By the latest call. */
    uint64_t bytes, records, instructions;
    /* The latest instruction, and whether it has accessed memory. */
    uint64_t pc, has_accessed;
};

/* Reads digits up to `last`, and passes it. False if something else comes first. */
static bool read_number(const char **at, const char *end, unsigned base, char last,
                        uint64_t *number) {
    const char *first = *at;
    for (*number = 0; *at < end && **at != last; ++*at) {
        char letter = **at;
        unsigned digit = letter >= 'a' ? (unsigned)(letter - 'a' + 10) : (unsigned)(letter - '0');
        if (digit >= (letter >= 'a' ? base : 10))
            return false;
        *number = *number * base + digit;
    }
    if (*at == first || *at == end)
        return false;
    ++*at;
    return true;
}

/* Stops before a line that is of another kind, is not whole, or has no room. */
PF_TRACE_API void perflow_trace_lackey(const char *text, uint64_t start, uint64_t size,
                                       struct pf_record *records, uint64_t room,
                                       struct parsed *parsed) {
    const char *line = text + start, *end = text + size;
    uint64_t count = 0, instructions = 0, pc = parsed->pc;
    bool has_accessed = parsed->has_accessed;
    while (end - line > 3 && line[2] == ' ') {
        bool fetches = line[0] == 'I' && line[1] == ' ';
        bool loads = line[0] == ' ' && (line[1] == 'L' || line[1] == 'M');
        bool stores = line[0] == ' ' && (line[1] == 'S' || line[1] == 'M');
        const char *at = line + 3;
        uint64_t address = 0, bytes = 0, needed = (uint64_t)fetches + loads + stores;
        if (!needed || count + needed > room || !read_number(&at, end, 16, ',', &address) ||
            !read_number(&at, end, 10, '\n', &bytes) || bytes > UINT16_MAX)
            break;
        if (fetches) {
            /* Lackey lists a `rep` instruction again for each repeat, and a CPU fetches it once. */
            uint16_t type = address == pc && has_accessed ? PF_TYPE_UNFETCHED : PF_TYPE_INSTRUCTION;
            records[count++] = (struct pf_record){type, (uint16_t)bytes, address};
            pc = address;
        }
        has_accessed = !fetches;
        if (loads)
            records[count++] = (struct pf_record){PF_TYPE_LOAD, (uint16_t)bytes, address};
        if (stores)
            records[count++] = (struct pf_record){PF_TYPE_STORE, (uint16_t)bytes, address};
        instructions += fetches;
        line = at;
    }
    *parsed =
        (struct parsed){(uint64_t)(line - text) - start, count, instructions, pc, has_accessed};
}
