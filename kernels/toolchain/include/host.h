/* The interface between a host kernel and the runtime that launches it.
 *
 * A kernel exports `void kernel(device *, const void *tiling)`, which is called once for each core of each
 * phase. Here a core is just a share of the work, and the threads take shares until none is left.
 */
#ifndef KERNELS_HOST_H
#define KERNELS_HOST_H

#include "sizes.h"

/* An axis of a matrix product. Its strides are those of the two factors and the result, in elements, and then
 * those of the bounds' positions.
 */
enum { MAX_BOUNDS = 3 };
typedef struct {
    int64_t count, strides[3 + MAX_BOUNDS];
} product_axis;

/* The second factor counts as zero, and is not read, unless 0 <= position < limit. */
typedef struct {
    int64_t position, limit;
} product_bound;

typedef struct device device;

/* Adds a * b to c at every point of the axes, which it overwrites. It is fast if b varies along c's dense axis. */
#define PRODUCT(name, T) \
    void name(device *, const T *a, const T *b, T *c, int rank, product_axis *, int bounds, const product_bound *)

struct device {
    int64_t core, cores, phase;
    void *const *tensors;
    char *scratch; /* this thread's, aligned to a cache line */

    PRODUCT((*multiply_f32), float);
    PRODUCT((*multiply_f64), double);
    PRODUCT((*multiply_i32), int32_t);

    /* Writes a row of keys to `y` in rising order. Past the first `needed`, it may write the highest key instead. */
    void (*sort)(int64_t count, int64_t needed, const uint64_t *x, int64_t x_step, uint64_t *y);

    /* Reports a gather index that is out of range, which fails the run. The kernel must then return. */
    void (*bad_index)(device *, int64_t tensor, int64_t index, int64_t limit);
};

/* Returns the first of this core's share of `count` iterations, and sets `end` to one past the last. */
static inline int64_t share_of(const device *dev, int64_t count, int64_t *end) {
    *end = count * (dev->core + 1) / dev->cores;
    return count * dev->core / dev->cores;
}

/* A row is reduced in this many independent accumulators, which fill a few vector registers. */
#define LANES 32

#define FOR_LANES(count) _Pragma("omp simd") for (int lane = 0; lane < (count); lane++)
#define FILL_LANES(lanes, value) FOR_LANES(LANES) lanes[lane] = value
#define HALVE_LANES(lanes, fold, half) FOR_LANES(half) lanes[lane] = fold(lanes[lane], lanes[lane + half])
/* Combines the accumulators of a row of `count` elements into lanes[0]. */
#define FOLD_LANES(lanes, fold, count)                                                          \
    if ((count) < 8) {                                                                          \
        for (int lane = 1; lane < (count); lane++) lanes[0] = fold(lanes[0], lanes[lane]);      \
    } else {                                                                                    \
        HALVE_LANES(lanes, fold, 16);                                                           \
        HALVE_LANES(lanes, fold, 8);                                                            \
        HALVE_LANES(lanes, fold, 4);                                                            \
        lanes[0] = fold(fold(lanes[0], lanes[2]), fold(lanes[1], lanes[3]));                    \
    }

/* Prefetches LANES elements. It is only a hint, so `at` may point past a tensor's end. */
#define FETCH_LANES(at) for (unsigned k = 0; k < LANES; k += 64 / sizeof *(at)) __builtin_prefetch(at + k)

/* Says whether 0 <= position < limit, in one comparison. */
static inline int is_within(int64_t position, int64_t limit) { return (uint64_t)position < (uint64_t)limit; }

/* Narrows the steps from `first` up to `end` to those at which 0 <= position + step * stride < limit. */
static inline void clip(int64_t *first, int64_t *end, int64_t position, int64_t stride, int64_t limit) {
    if (stride < 0) position = limit - 1 - position, stride = -stride;
    if (position + *first * stride < 0) *first = stride ? least(tiles_in(-position, stride), *end) : *end;
    if (position + (*end - 1) * stride >= limit)
        *end = stride && position < limit ? greatest(tiles_in(limit - position, stride), *first) : *first;
}

#endif
