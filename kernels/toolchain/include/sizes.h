/* The size arithmetic and the types that every generated kernel needs, whatever it runs on. */
#ifndef KERNELS_SIZES_H
#define KERNELS_SIZES_H

#include <stdint.h>

/* An element of dtype bool, which is always 0 or 1. */
typedef uint8_t truth;

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t greatest(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t tiles_in(int64_t extent, int64_t tile) { return (extent + tile - 1) / tile; }

/* Divides and rounds down, as Python does. Division by zero gives 0. */
static inline int64_t floor_divide(int64_t a, int64_t b) {
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* Returns the least power of `base` that reaches `number`. */
static inline int64_t ceil_log(int64_t number, int64_t base) {
    int64_t power = 0;
    for (; number > 1; number = tiles_in(number, base)) power++;
    return power;
}

#endif
