/* Runs in a signal handler. */
#include "interpreters/codes.h"

#include <string.h>

enum { BUCKET_BITS = 12, LONGEST_TEXT = 4096, LONGEST_LINES = 256 * 1024 };

static uint32_t buckets[1U << BUCKET_BITS];
static bool dirty;

static uint64_t hash_text(struct pf_peek *peek, uint64_t hash, struct pf_text text) {
    for (size_t i = 0; text.own && i < text.bytes; i++)
        hash = pf_hash_in(hash, (unsigned char)text.own[i]);
    return pf_peek_hash(peek, hash, text.address, text.own ? 0 : text.bytes);
}

static char *put_text(struct pf_peek *peek, char *to, struct pf_text text) {
    if (text.own)
        memcpy(to, text.own, text.bytes);
    else
        pf_peek_copy(peek, to, text.address, text.bytes);
    return to + text.bytes;
}

static struct pf_code *code_at(uint32_t number) {
    return pf_spool_record(PF_SECTION_CODES, number - 1);
}

uint32_t pf_codes_store(struct pf_peek *peek, struct pf_code_source source) {
    source.name.bytes = pf_min(source.name.bytes, LONGEST_TEXT);
    source.file.bytes = pf_min(source.file.bytes, LONGEST_TEXT);
    source.lines.bytes = pf_min(source.lines.bytes, LONGEST_LINES);
    uint64_t hash = pf_hash_in(source.language << 16 | source.version, (uint32_t)source.first_line);
    hash = hash_text(peek, hash_text(peek, hash_text(peek, hash, source.name), source.file),
                     source.lines);
    if (peek->has_failed)
        return 0;
    uint32_t *bucket = &buckets[pf_mix(hash) >> (64 - BUCKET_BITS)];
    uint32_t head = PF_LOAD(*bucket);
    for (uint32_t link = head; link; link = pf_spool_link(link, code_at(link)->next))
        if (code_at(link)->hash == hash)
            return link;

    const size_t bytes =
        sizeof(struct pf_code) + source.name.bytes + source.file.bytes + source.lines.bytes;
    struct pf_code *code =
        pf_spool_try_claim(PF_SECTION_CODES, (bytes + PF_CODE_UNIT - 1) / PF_CODE_UNIT);
    if (!code)
        return 0;
    *code = (struct pf_code){
        .hash = hash,
        .first_line = source.first_line,
        .lines_bytes = (uint32_t)source.lines.bytes,
        .name_bytes = (uint16_t)source.name.bytes,
        .file_bytes = (uint16_t)source.file.bytes,
        .name_width = (uint8_t)source.name.width,
        .file_width = (uint8_t)source.file.width,
        .version = (uint16_t)source.version,
    };
    put_text(peek, put_text(peek, put_text(peek, (char *)(code + 1), source.name), source.file),
             source.lines);
    if (peek->has_failed)
        return 0;
    PF_STORE(code->language, source.language);
    const uint32_t number = (uint32_t)pf_spool_index(PF_SECTION_CODES, code) + 1;
    PF_STORE(dirty, true);
    do
        code->next = head;
    while (!PF_SWAP_IF(*bucket, head, number));
    return number;
}

void pf_codes_forget(void) {
    if (dirty)
        memset(buckets, 0, sizeof buckets);
    dirty = false;
}
