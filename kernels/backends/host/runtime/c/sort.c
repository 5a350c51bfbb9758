/* Sorts 64-bit keys with a bitonic network, which has no branch on the keys and fills whole vectors.
 *
 * Each merge starts by comparing its two runs from the outside in, so every comparison puts the lower key
 * first. Keys past the end can then count as the highest, and a comparison with one is skipped. The steps
 * within a block of a few vectors are done in registers.
 */
#include "runtime.h"

#include <string.h>

#pragma GCC diagnostic ignored "-Wpsabi"
#define INLINED __attribute__((always_inline)) static inline

enum { KEYS = 8 };
typedef uint64_t keys __attribute__((vector_size(8 * KEYS), aligned(8), may_alias));

/* Moves lane i to lane i ^ `flip`, which must be a constant. */
#define FLIPPED(v, flip)                                                                                      \
    (keys){(v)[0 ^ flip], (v)[1 ^ flip], (v)[2 ^ flip], (v)[3 ^ flip], (v)[4 ^ flip], (v)[5 ^ flip], (v)[6 ^ flip], \
           (v)[7 ^ flip]}

/* `order` puts the lower key of each lane in `low`, and the higher in `high`. `ordered_lanes` returns the
 * lower, but for the lanes whose number has the bit `upper`.
 */
#ifdef __AVX512F__
enum { BLOCK = 8 };

INLINED void order(keys *low, keys *high) {
    const keys a = *low, b = *high;
    __asm__("vpminuq %2, %1, %0" : "=v"(*low) : "v"(a), "v"(b));
    __asm__("vpmaxuq %2, %1, %0" : "=v"(*high) : "v"(a), "v"(b));
}

INLINED keys ordered_lanes(keys a, keys b, int upper) {
    const uint16_t mask = upper == 1 ? 0xAA : upper == 2 ? 0xCC : 0xF0;
    keys result;
    __asm__("vpminuq %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
    __asm__("vpmaxuq %2, %1, %0%{%3%}" : "+v"(result) : "v"(a), "v"(b), "Yk"(mask));
    return result;
}
#else
enum { BLOCK = 1 };

INLINED void order(keys *low, keys *high) {
    const keys a = *low, b = *high, swap = (a ^ b) & (keys)(b < a);
    *low = a ^ swap, *high = b ^ swap;
}

INLINED keys ordered_lanes(keys a, keys b, int upper) {
    const keys is_upper = (keys)(((keys){0, 1, 2, 3, 4, 5, 6, 7} & upper) != 0);
    return a ^ ((a ^ b) & ((keys)(b < a) ^ is_upper));
}
#endif

/* Orders each lane with lane i ^ `flip`. */
#define ORDER_LANES(v, flip, upper) v = ordered_lanes(v, FLIPPED(v, flip), upper)

/* Orders two vectors from the outside in. */
INLINED void order_mirrored(keys *low, keys *high) {
    keys reversed = FLIPPED(*high, 7);
    order(low, &reversed);
    *high = FLIPPED(reversed, 7);
}

/* Does the steps of a merge from a `gap` of so many vectors down. All the counts here must be constants. */
INLINED void finish_merge(keys *v, int vectors, int gap) {
    UNROLLED for (int level = 2; level >= 0; level--) {
        UNROLLED for (int i = 0; i < vectors; i++) {
            if (1 << level <= gap && i & 1 << level) order(&v[i ^ 1 << level], &v[i]);
        }
    }
    UNROLLED for (int i = 0; i < vectors; i++) ORDER_LANES(v[i], 4, 4);
    UNROLLED for (int i = 0; i < vectors; i++) ORDER_LANES(v[i], 2, 2);
    UNROLLED for (int i = 0; i < vectors; i++) ORDER_LANES(v[i], 1, 1);
}

INLINED void sort_vectors(keys *block, int vectors) {
    keys v[BLOCK];
    UNROLLED for (int i = 0; i < vectors; i++) {
        v[i] = block[i];
        ORDER_LANES(v[i], 1, 1);
        ORDER_LANES(v[i], 3, 2);
        ORDER_LANES(v[i], 1, 1);
        ORDER_LANES(v[i], 7, 4);
        ORDER_LANES(v[i], 2, 2);
        ORDER_LANES(v[i], 1, 1);
    }
    UNROLLED for (int level = 0; level < 3; level++) {
        const int run = 1 << level;
        UNROLLED for (int i = 0; i < vectors; i++) {
            if (i & run) order_mirrored(&v[i ^ (2 * run - 1)], &v[i]);
        }
        if (run < vectors) finish_merge(v, vectors, run / 2);
    }
    UNROLLED for (int i = 0; i < vectors; i++) block[i] = v[i];
}

/* Sorts a block in which only the first `count` keys are not the highest. */
static void sort_block(keys *block, int64_t count) {
    if (count <= KEYS || BLOCK == 1) sort_vectors(block, 1);
    else if (count <= 3 * KEYS && BLOCK > 4) sort_vectors(block, 4);
    else sort_vectors(block, BLOCK);
}

/* A row of whole blocks, and then one more, `tail`, which is filled up with the highest key. */
typedef struct {
    keys *whole, tail[BLOCK];
    int64_t last;
} row;

static inline keys *block_at(row *row, int64_t number) {
    return number < row->last ? row->whole + number * BLOCK : row->tail;
}

/* Merges each two neighbouring sorted runs of `run` blocks. */
static void merge_runs(row *row, int64_t run) {
    /* These loops take each number that has the bit `run`, or `gap`. */
    for (int64_t number = run; number <= row->last; number = (number + 1) | run) {
        keys *const low = block_at(row, number ^ (2 * run - 1)), *const high = block_at(row, number);
        UNROLLED for (int i = 0; i < BLOCK; i++) order_mirrored(&low[BLOCK - 1 - i], &high[i]);
    }
    for (int64_t gap = run / 2; gap > 0; gap /= 2) {
        for (int64_t number = gap; number <= row->last; number = (number + 1) | gap) {
            keys *const low = block_at(row, number - gap), *const high = block_at(row, number);
            UNROLLED for (int i = 0; i < BLOCK; i++) order(&low[i], &high[i]);
        }
    }
    for (int64_t number = 0; number <= row->last; number++) {
        keys *const block = block_at(row, number), v[BLOCK];
        UNROLLED for (int i = 0; i < BLOCK; i++) v[i] = block[i];
        finish_merge(v, BLOCK, BLOCK / 2);
        UNROLLED for (int i = 0; i < BLOCK; i++) block[i] = v[i];
    }
}

static void sort_in_place(int64_t count, uint64_t *y) {
    row row;
    row.whole = (keys *)y, row.last = (count - 1) / (BLOCK * KEYS);
    const int64_t whole = row.last * BLOCK * KEYS;
    UNROLLED for (int i = 0; i < BLOCK; i++) row.tail[i] = ~(keys){0};
    memcpy(row.tail, y + whole, (count - whole) * sizeof *y);
    for (int64_t number = 0; number <= row.last; number++)
        sort_block(block_at(&row, number), count - number * BLOCK * KEYS);
    for (int64_t run = 1; run <= row.last; run *= 2) merge_runs(&row, run);
    memcpy(y + whole, row.tail, (count - whole) * sizeof *y);
}

enum { MAX_GROUPS = 2048 };

/* Returns a key that at least `needed` keys do not exceed, and as a rule few more.
 *
 * It deals the keys out to groups, and takes it from among the groups' least keys.
 */
static uint64_t threshold(int64_t count, const uint64_t *x, int64_t needed, int64_t groups) {
    uint64_t minima[MAX_GROUPS];
    memcpy(minima, x, groups * sizeof *x);
    for (int64_t start = groups; start + groups <= count; start += groups) {
#pragma omp simd
        for (int64_t i = 0; i < groups; i++) minima[i] = x[start + i] < minima[i] ? x[start + i] : minima[i];
    }
    sort_in_place(groups, minima);
    return minima[needed - 1];
}

void sort_keys(int64_t count, int64_t needed, const uint64_t *x, int64_t x_step, uint64_t *y) {
    const int64_t groups = tiles_in(2 * needed, KEYS) * KEYS;
    int64_t kept = 0;
    if (x_step == 1 && needed > 0 && groups <= least(MAX_GROUPS, count / 4)) {
        const uint64_t most = threshold(count, x, needed, groups);
        for (int64_t i = 0; i < count; i++) {
            const uint64_t key = x[i];
            y[kept] = key, kept += key <= most;
        }
        memset(y + kept, 0xFF, (count - kept) * sizeof *y);
    } else if (x_step == 1) {
        memmove(y, x, (kept = count) * sizeof *y);
    } else {
        for (; kept < count; kept++) y[kept] = x[kept * x_step];
    }
    sort_in_place(kept, y);
}
