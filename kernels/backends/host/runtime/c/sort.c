/* Sorts 64-bit keys with a bitonic network, which has no branch on the keys and fills whole vectors.
 *
 * Each merge starts by comparing its two runs from the outside in, so every comparison puts the lower key
 * first. Keys past the end can then count as the highest, and a comparison with one is skipped.
 */
#include "runtime.h"

#pragma GCC diagnostic ignored "-Wpsabi"

enum { KEYS = 8 };
typedef uint64_t keys __attribute__((vector_size(8 * KEYS), aligned(8), may_alias));

/* Moves lane i to lane i ^ `flip`, which must be a constant. */
#define FLIPPED(v, flip)                                                                                      \
    (keys){(v)[0 ^ flip], (v)[1 ^ flip], (v)[2 ^ flip], (v)[3 ^ flip], (v)[4 ^ flip], (v)[5 ^ flip], (v)[6 ^ flip], \
           (v)[7 ^ flip]}

/* Puts the lower key of each lane in `low`, and the higher in `high`. */
static inline void order(keys *low, keys *high) {
    const keys a = *low, b = *high, swap = (a ^ b) & (keys)(b < a);
    *low = a ^ swap, *high = b ^ swap;
}

/* Orders each lane with lane i ^ `flip`. The lane that has the bit `upper` gets the higher key. */
#define ORDER_LANES(v, flip, upper)                                                       \
    do {                                                                                  \
        const keys other = FLIPPED(v, flip);                                              \
        const keys is_upper = (keys)(((keys){0, 1, 2, 3, 4, 5, 6, 7} & upper) != 0);      \
        v ^= (v ^ other) & ((keys)(other < v) ^ is_upper);                                \
    } while (0)

/* A row of whole vectors, and then one more, `tail`, which is filled up with the highest key. */
typedef struct {
    keys *whole, tail;
    int64_t last;
} row;

static inline keys *vector_at(row *row, int64_t number) {
    return number < row->last ? row->whole + number : &row->tail;
}

static void sort_within_vectors(row *row) {
    for (int64_t number = 0; number <= row->last; number++) {
        keys v = *vector_at(row, number);
        ORDER_LANES(v, 1, 1);
        ORDER_LANES(v, 3, 2);
        ORDER_LANES(v, 1, 1);
        ORDER_LANES(v, 7, 4);
        ORDER_LANES(v, 2, 2);
        ORDER_LANES(v, 1, 1);
        *vector_at(row, number) = v;
    }
}

/* Merges each two neighbouring sorted runs of `run` vectors. */
static void merge_runs(row *row, int64_t run) {
    for (int64_t middle = run; middle <= row->last; middle += 2 * run) {
        for (int64_t number = middle; number < middle + run && number <= row->last; number++) {
            keys *const upper = vector_at(row, number), reversed = FLIPPED(*upper, 7);
            order(row->whole + (2 * middle - 1 - number), &reversed);
            *upper = FLIPPED(reversed, 7);
        }
    }
    for (int64_t gap = run / 2; gap > 0; gap /= 2) {
        /* Takes each number that has the bit `gap`. */
        for (int64_t number = gap; number <= row->last; number = (number + 1) | gap)
            order(row->whole + (number - gap), vector_at(row, number));
    }
    for (int64_t number = 0; number <= row->last; number++) {
        keys v = *vector_at(row, number);
        ORDER_LANES(v, 4, 4);
        ORDER_LANES(v, 2, 2);
        ORDER_LANES(v, 1, 1);
        *vector_at(row, number) = v;
    }
}

void sort_keys(int64_t count, const uint64_t *x, int64_t x_step, uint64_t *y) {
    row row = {(keys *)y, ~(keys){0}, (count - 1) / KEYS};
    const int64_t whole = row.last * KEYS;
#pragma omp simd
    for (int64_t i = 0; i < whole; i++) y[i] = x[i * x_step];
    for (int64_t i = whole; i < count; i++) row.tail[i - whole] = x[i * x_step];
    sort_within_vectors(&row);
    for (int64_t run = 1; run <= row.last; run *= 2) merge_runs(&row, run);
    for (int64_t i = whole; i < count; i++) y[i] = row.tail[i - whole];
}
