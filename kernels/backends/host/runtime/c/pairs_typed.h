/* Multiplies matrices of a 32-bit `T` whose values all fit 16 bits, as those of a quantised or bf16 model do.
 *
 * Two neighbours along the depth then share a word, and one x86 instruction multiplies both pairs and adds
 * them. The values are checked as they are paired, and what does not fit takes the ordinary way. multiply.c
 * defines, on vectors of the values' bits:
 *
 *     MULTIPLY_PAIRS(total, a, b)  the instruction
 *     HALF(bits)                   the 16 bits that stand for a value, as the lowest
 *     MISFIT(bits)                 zero if they do
 */

#ifndef KERNELS_PAIRS_H
#define KERNELS_PAIRS_H
/* A's rows are paired this many at a time, to stay in the first-level cache. Fewer do not repay pairing B. */
enum { PAIRED_ROWS = 2 * ROWS };
typedef uint32_t word __attribute__((may_alias));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2), aligned(2), may_alias));

static inline int is_zero(words bits) {
    typedef uint64_t piece __attribute__((vector_size(16)));
    const union { words whole; piece pieces[VECTOR_BYTES / 16]; } split = {bits};
    piece any = split.pieces[0];
    UNROLLED for (int k = 1; k < VECTOR_BYTES / 16; k++) any |= split.pieces[k];
    return !(any[0] | any[1]);
}

/* Returns a vector of `count` words, and zeros after them. */
static inline words first_words(const void *from, int64_t count) {
    words bits = {0};
#ifdef __AVX512F__
    const uint16_t mask = (1 << count) - 1;
    __asm__("vmovdqu32 %1, %0%{%2%}" : "+v"(bits) : "m"(*(const words *)from), "Yk"(mask));
#else
    memcpy(&bits, from, count * sizeof(word));
#endif
    return bits;
}
#endif

#define MULTIPLY_ADD(total, a, b) MULTIPLY_PAIRS(total, ((const word *)&a)[0] + (words){0}, b)
#pragma push_macro("TYPED")
typedef VECTOR PAIRED(vector);
#undef TYPED
#define TYPED PAIRED
#include "blocks_typed.h"
#pragma pop_macro("TYPED")

/* Writes B's rows in pairs, and returns whether all its values fit. */
static int TYPED(pair_rows)(T *to, const T *b, const strip *part, int64_t width) {
    words seen = {0};
    for (int64_t k = 0; k < part->depth; k += 2, b += 2 * part->b_down, to += width) {
        for (int64_t j = 0; j < width; j += PER_VECTOR) {
            const words low = *(const words *)(b + j);
            const words high = k + 1 < part->depth ? *(const words *)(b + part->b_down + j) : (words){0};
            seen |= MISFIT(low) | MISFIT(high);
            *(words *)(to + j) = (HALF(low) & 0xFFFF) | HALF(high) << 16;
        }
    }
    return is_zero(seen);
}

/* Writes each of A's rows in 16 bits, filled up with zeros, and returns whether all its values fit. */
static int TYPED(pair_columns)(T to[][MAX_DEPTH / 2], const T *a, const strip *part) {
    const int64_t whole = part->depth / PER_VECTOR, rest = part->depth % PER_VECTOR;
    words seen = {0};
    for (int64_t i = 0; i < part->rows; i++, a += part->a_down) {
        const words *const from = (const words *)a;
        for (int64_t k = 0; k < whole; k++) {
            const words bits = from[k];
            seen |= MISFIT(bits), ((halves *)to[i])[k] = __builtin_convertvector(HALF(bits), halves);
        }
        if (rest) {
            const words bits = first_words(from + whole, rest);
            seen |= MISFIT(bits), ((halves *)to[i])[whole] = __builtin_convertvector(HALF(bits), halves);
        }
    }
    return is_zero(seen);
}

/* Does as `multiply_strip`. B's pairs go to the room after the `panel`. */
static void TYPED(multiply_in_pairs)(const T *a, const T *b, T *c, strip part, T *panel) {
    T *const b_pairs = panel + MAX_DEPTH * WIDTH, a_pairs[PAIRED_ROWS][MAX_DEPTH / 2];
    const int64_t width = tiles_in(part.columns, PER_VECTOR) * PER_VECTOR, rows = part.rows;
    /* A glance at the first values turns most f32 matrices away. */
    const int may_fit = part.a_step == 1 && rows >= PAIRED_ROWS && is_zero(MISFIT(*(const words *)b)) &&
                        (part.depth < PER_VECTOR || is_zero(MISFIT(*(const words *)a)));
    for (strip some = part; may_fit && part.rows > 0; part.rows -= some.rows) {
        some.rows = least(part.rows, PAIRED_ROWS);
        if (!TYPED(pair_columns)(a_pairs, a, &some)) break;
        if (part.rows == rows && !TYPED(pair_rows)(b_pairs, b, &part, width)) break;
        const strip paired = {.rows = some.rows, .columns = part.columns, .depth = tiles_in(part.depth, 2),
                              .a_down = MAX_DEPTH / 2, .b_down = width, .c_down = part.c_down, .a_step = 1,
                              .next = (const char *)b_pairs};
        PAIRED(multiply_blocks)(a_pairs[0], b_pairs, c, paired);
        a += some.rows * part.a_down, c += some.rows * part.c_down;
    }
    if (part.rows > 0) TYPED(multiply_strip)(a, b, c, part);
}

#undef PAIRED
#undef MULTIPLY_PAIRS
#undef HALF
#undef MISFIT
