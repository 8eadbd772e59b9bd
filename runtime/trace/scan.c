#include "trace/scan.h"

#include <stdbool.h>

/* A bit for each kind of marker that needs more than passing over. */
static const uint64_t HEEDED_MARKERS =
    1ULL << PF_MARKER_TIMESTAMP | 1ULL << PF_MARKER_FILE_TYPE | 1ULL << PF_MARKER_MAY_BLOCK;

#ifdef __x86_64__
#include <immintrin.h>

enum { LANES = 8, COUNTERS = 5 };

/* A bit for each type that has a weight, and for each that adds to a counter. */
static uint64_t plain_types, counted_types[COUNTERS];
static bool has_avx512;

__attribute__((constructor)) static void prepare(void) {
    __builtin_cpu_init();
    has_avx512 = __builtin_cpu_supports("avx512f");
    for (unsigned type = 0; type < PF_TYPES; type++) {
        plain_types |= (uint64_t)(pf_weights[type] != 0) << type;
        for (unsigned i = 0; i < COUNTERS; i++)
            counted_types[i] |= (pf_weights[type] >> i * PF_COUNTER_BITS & 1) << type;
    }
}

#define WIDE __attribute__((target("avx512f")))

WIDE static inline __m512i all(uint64_t value) {
    return _mm512_set1_epi64((long long)value);
}

/* Stops before the first eight that are not all plain. A shift by 64 or more gives 0 here. */
WIDE static size_t scan_by_eights(const struct pf_record *records, size_t count, uint64_t *pcs,
                                  uint64_t *sum) {
    const __m512i of_heads = _mm512_setr_epi64(0, 3, 6, 9, 12, 15, 18, 21);
    const __m512i of_addresses =
        _mm512_setr_epi32(1, 2, 4, 5, 7, 8, 10, 11, 13, 14, 16, 17, 19, 20, 22, 23);
    const __m512i plain = all(plain_types);
    __m512i counted[COUNTERS], weights = all(0);
    for (unsigned k = 0; k < COUNTERS; k++)
        counted[k] = all(counted_types[k]);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        const char *bytes = (const char *)(records + i);
        __m512i front = _mm512_loadu_si512(bytes);
        __m512i back = _mm512_castsi256_si512(_mm256_loadu_si256((const void *)(bytes + 64)));
        __m512i heads = _mm512_maskz_permutex2var_epi32(0x5555, front, of_heads, back);
        __m512i types = _mm512_sllv_epi64(all(1), _mm512_and_si512(heads, all(UINT16_MAX)));
        __m512i sizes = _mm512_srli_epi64(heads, 16);
        __mmask8 are_plain =
            _mm512_mask_test_epi64_mask(_mm512_test_epi64_mask(sizes, sizes), types, plain);
        __mmask8 are_idle =
            _mm512_mask_testn_epi64_mask(_mm512_test_epi64_mask(types, all(1ULL << PF_TYPE_MARKER)),
                                         _mm512_sllv_epi64(all(1), sizes), all(HEEDED_MARKERS));
        if ((are_plain | are_idle) != UINT8_MAX)
            break;
        __m512i weight = all(0);
#pragma GCC unroll 5
        for (unsigned k = 0; k < COUNTERS; k++)
            weight = _mm512_mask_mov_epi64(weight, _mm512_test_epi64_mask(types, counted[k]),
                                           all(PF_FETCH << k * PF_COUNTER_BITS));
        weights = _mm512_add_epi64(weights, weight);
        __mmask8 fetches = _mm512_test_epi64_mask(types, counted[0]);
        __m512i addresses = _mm512_permutex2var_epi32(front, of_addresses, back);
        _mm512_storeu_si512(pcs, _mm512_mask_compress_epi64(addresses, fetches, addresses));
        pcs += __builtin_popcount(fetches);
    }
    *sum = (uint64_t)_mm512_reduce_add_epi64(weights);
    return i;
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
