#include "trace/scan.h"

/* A bit for each kind of marker that needs more than passing over. */
static const uint64_t HEEDED_MARKERS =
    1ULL << PF_MARKER_TIMESTAMP | 1ULL << PF_MARKER_FILE_TYPE | 1ULL << PF_MARKER_MAY_BLOCK;

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 8, NO_WEIGHT = 64, BATCH = 512 };

/* Of each type, the lowest bit of its weight. */
static uint16_t weight_bits[PF_TYPES];
static bool has_avx512;

__attribute__((constructor)) static void prepare(void) {
    __builtin_cpu_init();
    has_avx512 = __builtin_cpu_supports("avx512bw");
    for (size_t type = 0; type < PF_TYPES; type++)
        weight_bits[type] = pf_weights[type] ? __builtin_ctzll(pf_weights[type]) : NO_WEIGHT;
}

#define WIDE __attribute__((target("avx512bw")))

WIDE static inline __m512i all(uint64_t value) {
    return _mm512_set1_epi64((long long)value);
}

/* Stops before the first eight that are not all plain. A shift by 64 or more gives 0 here. */
WIDE static size_t scan_by_eights(const struct pf_record *records, size_t count, uint64_t *pcs,
                                  uint64_t *sum) {
    const __m512i of_heads = _mm512_setr_epi64(0, 3, 6, 9, 12, 15, 18, 21);
    const __m512i of_addresses =
        _mm512_setr_epi32(1, 2, 4, 5, 7, 8, 10, 11, 13, 14, 16, 17, 19, 20, 22, 23);
    const __m512i low = _mm512_loadu_si512(weight_bits);
    const __m512i high = _mm512_loadu_si512(weight_bits + PF_TYPES / 2);
    __m512i weights = all(0);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const char *bytes = (const char *)(records + i);
        __m512i front = _mm512_loadu_si512(bytes);
        __m512i back = _mm512_castsi256_si512(_mm256_loadu_si256((const void *)(bytes + 64)));
        __m512i heads = _mm512_maskz_permutex2var_epi32(0x5555, front, of_heads, back);
        __m512i types = _mm512_and_si512(heads, all(UINT16_MAX));
        __m512i sizes = _mm512_srli_epi64(heads, 16);
        __m512i bits = _mm512_maskz_permutex2var_epi16(0x11111111, low, heads, high);
        bits = _mm512_or_si512(bits, _mm512_and_si512(types, all(-(uint64_t)PF_TYPES)));
        __m512i weight = _mm512_sllv_epi64(_mm512_min_epu64(sizes, all(1)), bits);
        __m512i is_marker = _mm512_sllv_epi64(
            all(1), _mm512_slli_epi64(_mm512_xor_si512(types, all(PF_TYPE_MARKER)), 6));
        __m512i is_idle =
            _mm512_andnot_si512(_mm512_srlv_epi64(all(HEEDED_MARKERS), sizes), is_marker);
        __m512i passes = _mm512_or_si512(weight, is_idle);
        if (_mm512_testn_epi64_mask(passes, passes))
            break;
        weights = _mm512_add_epi64(weights, weight);
        __mmask8 fetches = _mm512_test_epi64_mask(weight, all(PF_FETCH));
        __m512i addresses = _mm512_permutex2var_epi32(front, of_addresses, back);
        _mm512_storeu_si512(pcs, _mm512_mask_compress_epi64(addresses, fetches, addresses));
        pcs += __builtin_popcount(fetches);
    }
    /* Without the flags, since this sum is signed. */
    *sum = (uint64_t)_mm512_reduce_add_epi64(_mm512_and_si512(weights, all(PF_OF_CODE - 1)));
    return i;
}

/* Each lane takes the bits of the one that `from` names, if their keys are the same. */
WIDE static inline __m512i gathered(__m512i keys, __m512i bits, __m512i from) {
    __mmask8 same = _mm512_cmpeq_epi64_mask(keys, _mm512_permutexvar_epi64(from, keys));
    return _mm512_mask_or_epi64(bits, same, bits, _mm512_permutexvar_epi64(from, bits));
}

/* Instructions come in runs of neighbours, and each run needs just one look at the set. */
WIDE static bool note_by_eights(struct pf_map *set, const uint64_t *pcs, size_t count) {
    const __m512i next = _mm512_setr_epi64(1, 2, 3, 4, 5, 6, 7, 7);
    uint64_t run_keys[BATCH], run_bits[BATCH];
    size_t runs = 0;
    for (size_t i = 0; i < count; i += LANES) {
        __m512i numbers = _mm512_loadu_si512(pcs + i), keys = _mm512_srli_epi64(numbers, 6);
        __m512i bits = _mm512_rolv_epi64(all(1), numbers);
        bits = gathered(keys, bits, _mm512_setr_epi64(0, 0, 1, 2, 3, 4, 5, 6));
        bits = gathered(keys, bits, _mm512_setr_epi64(0, 0, 0, 1, 2, 3, 4, 5));
        bits = gathered(keys, bits, _mm512_setr_epi64(0, 0, 0, 0, 0, 1, 2, 3));
        __mmask8 ends = _mm512_cmpneq_epi64_mask(keys, _mm512_permutexvar_epi64(next, keys)) | 0x80;
        _mm512_storeu_si512(run_keys + runs, _mm512_mask_compress_epi64(keys, ends, keys));
        _mm512_storeu_si512(run_bits + runs, _mm512_mask_compress_epi64(bits, ends, bits));
        runs += (size_t)__builtin_popcount(ends);
    }
    return pf_set_add_words(set, run_keys, run_bits, runs);
}
#endif

static inline bool is_idle_marker(const struct pf_record *record) {
    return record->type == PF_TYPE_MARKER &&
           !(record->size < 64 && HEEDED_MARKERS >> record->size & 1);
}

size_t pf_scan(const struct pf_record *records, size_t count, uint64_t *pcs, uint64_t *sum) {
    uint64_t weights = 0;
    size_t i = 0;
#ifdef __x86_64__
    if (has_avx512 && count >= LANES) {
        i = scan_by_eights(records, count, pcs, sum);
        weights = *sum;
    }
#endif
#pragma GCC unroll 4
    for (; i < count; i++) {
        uint64_t type = records[i].type, weight = type < PF_TYPES ? pf_weights[type] : 0;
        if (__builtin_expect(!weight || !records[i].size, 0)) {
            if (is_idle_marker(&records[i]))
                continue;
            break;
        }
        pcs[weights & PF_MOST_RECORDS] = records[i].address;
        weights += weight;
    }
    *sum = weights;
    return i;
}

bool pf_note_instructions(struct pf_map *set, const uint64_t *pcs, size_t count) {
#ifdef __x86_64__
    while (has_avx512 && count >= LANES) {
        size_t taken = count < BATCH ? count / LANES * LANES : BATCH;
        if (!note_by_eights(set, pcs, taken))
            return false;
        pcs += taken;
        count -= taken;
    }
#endif
    return pf_set_add_all(set, pcs, count);
}
