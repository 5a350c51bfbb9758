/* Multiplies i32 matrices whose values all fit 16 bits, as those of a quantised model do.
 *
 * Two neighbours along the depth then share a 32-bit word, and one x86 instruction multiplies both pairs and
 * adds them. It wraps just as i32 arithmetic does, so the result is the same. The values are checked as they
 * are paired, and what does not fit takes the ordinary way.
 */

#ifdef __AVX512VNNI__
#define MULTIPLY_ADD(total, a, b) __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a + (VECTOR){0}), "v"(b))
#else
#define MULTIPLY_ADD(total, a, b)                                                    \
    do {                                                                             \
        VECTOR sums;                                                                 \
        __asm__("vpmaddwd %2, %1, %0" : "=v"(sums) : "v"(a + (VECTOR){0}), "v"(b));  \
        total += sums;                                                               \
    } while (0)
#endif
#pragma push_macro("TYPED")
#undef TYPED
#define TYPED(name) name##_pairs
typedef vector_i32 vector_pairs;
#include "blocks_typed.h"
#pragma pop_macro("TYPED")

/* A's rows are paired this many at a time, to stay in the first-level cache. Fewer do not repay pairing B. */
enum { PAIRED_ROWS = 2 * ROWS };

/* The result has a bit above the lowest 16 unless the value fits 16 bits. */
#define OFFSET_BINARY(value) ((value) + 0x8000)

static int all_fit(vector_i32 seen) { return !sum_of_lanes_i32(seen >> 16 != 0); }

/* Writes B's rows in pairs, and returns whether all its values fit. */
static int pair_rows(int32_t *to, const int32_t *b, const strip *part, int64_t width) {
    vector_i32 seen = {0};
    for (int64_t k = 0; k < part->depth; k += 2, b += 2 * part->b_down, to += width) {
        for (int64_t j = 0; j < width; j += PER_VECTOR) {
            const vector_i32 low = *(const vector_i32 *)(b + j);
            const vector_i32 high = k + 1 < part->depth ? *(const vector_i32 *)(b + part->b_down + j) : (vector_i32){0};
            seen |= OFFSET_BINARY(low) | OFFSET_BINARY(high);
            *(vector_i32 *)(to + j) = (low & 0xFFFF) | high * 0x10000;
        }
    }
    return all_fit(seen);
}

/* Writes each of A's rows in 16 bits, filled up to whole pairs, and returns whether all its values fit. */
static int pair_columns(int32_t to[][MAX_DEPTH / 2], const int32_t *a, const strip *part) {
    typedef int16_t half __attribute__((may_alias));
    typedef int16_t halves __attribute__((vector_size(VECTOR_BYTES / 2), aligned(2), may_alias));
    vector_i32 seen = {0};
    int32_t seen_last = 0;
    for (int64_t i = 0; i < part->rows; i++, a += part->a_down) {
        half *const row = (half *)to[i];
        int64_t k = 0;
        for (; k + PER_VECTOR <= part->depth; k += PER_VECTOR) {
            const vector_i32 values = *(const vector_i32 *)(a + k);
            seen |= OFFSET_BINARY(values), *(halves *)(row + k) = __builtin_convertvector(values, halves);
        }
        for (; k < part->depth; k++) seen_last |= OFFSET_BINARY(a[k]), row[k] = a[k];
        if (k % 2) row[k] = 0;
    }
    return all_fit(seen | seen_last);
}

/* Does as `multiply_strip_i32`. B's pairs go to the room after the `panel`. */
static void multiply_in_pairs(const int32_t *a, const int32_t *b, int32_t *c, strip part, int32_t *panel) {
    int32_t *const b_pairs = panel + MAX_DEPTH * WIDTH, a_pairs[PAIRED_ROWS][MAX_DEPTH / 2];
    const int64_t width = tiles_in(part.columns, PER_VECTOR) * PER_VECTOR;
    if (part.a_step == 1 && part.rows >= PAIRED_ROWS && pair_rows(b_pairs, b, &part, width)) {
        for (strip some = part; part.rows > 0; part.rows -= some.rows) {
            some.rows = least(part.rows, PAIRED_ROWS);
            if (!pair_columns(a_pairs, a, &some)) break;
            const strip paired = {.rows = some.rows, .columns = part.columns, .depth = tiles_in(part.depth, 2),
                                  .a_down = MAX_DEPTH / 2, .b_down = width, .c_down = part.c_down, .a_step = 1,
                                  .next = (const char *)b_pairs};
            multiply_blocks_pairs(a_pairs[0], b_pairs, c, paired);
            a += some.rows * part.a_down, c += some.rows * part.c_down;
        }
    }
    if (part.rows > 0) multiply_strip_i32(a, b, c, part);
}
