/* Declares what the files of the host's runtime share. */
#ifndef KERNELS_RUNTIME_H
#define KERNELS_RUNTIME_H

#include "host.h"

/* Only a loop that is wholly unrolled keeps its array in registers. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

/* Just below its scratch, each thread has this many bytes in which to pack a factor of a matrix product. */
enum { PANEL_BYTES = 3 << 16 };

/* Calls `work` for each number below `parts`, on at most `threads` threads, of which the caller's is one. */
void run_in_pool(void (*work)(void *job, int64_t part), void *job, int64_t parts, int64_t threads);

/* The matrix products that kernels call through `device`. */
PRODUCT(multiply_f32, float);
PRODUCT(multiply_f64, double);
PRODUCT(multiply_i32, int32_t);

void sort_keys(int64_t count, int64_t needed, const uint64_t *x, int64_t x_step, uint64_t *y);

#endif
