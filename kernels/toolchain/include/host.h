/* The interface between a host kernel and the runtime that launches it.
 *
 * A kernel exports `void kernel(device *, const void *tiling)`, which is called once for each core of each
 * phase. Here a core is just a share of the work, and the threads take shares until none is left.
 */
#ifndef KERNELS_HOST_H
#define KERNELS_HOST_H

#include "sizes.h"

/* An axis of a matrix product, with the element strides of the two factors and of the result. */
typedef struct {
    int64_t count, strides[3];
} product_axis;

typedef struct device device;
struct device {
    int64_t core, cores, phase;
    void *const *tensors;
    char *scratch; /* this thread's, aligned to a cache line */

    /* Adds a * b to c at every point of the axes, which it may reorder. */
    void (*multiply_f32)(device *, const float *a, const float *b, float *c, int rank, product_axis *axes);
    void (*multiply_f64)(device *, const double *a, const double *b, double *c, int rank, product_axis *axes);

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

#endif
