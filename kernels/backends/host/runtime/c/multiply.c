/* The host's matrix product, over any number of axes.
 *
 * It finds among them the rows, columns and depth of a product of matrices, and loops over the rest. B's
 * columns and depth may each span several axes, and B may be padded. So a convolution is a product whose B is
 * the image itself, and its patches are put together only as they are packed.
 *
 * This file sorts out the axes. multiply_typed.h cuts the matrices into strips, pack_typed.h packs B, and
 * blocks_typed.h and pairs_typed.h do the arithmetic.
 */
#include "runtime.h"

#include <string.h>

/* The micro-kernel keeps a block of the result in ROWS by VECTORS registers. The remaining registers hold a
 * row of B and an element of A.
 */
#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, VECTORS = 4 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, VECTORS = 2 };
#elif defined(__aarch64__)
enum { VECTOR_BYTES = 16, VECTORS = 4 };
#else
enum { VECTOR_BYTES = 16, VECTORS = 2 };
#endif
enum { ROWS = 6, FEW_ROWS = 4 };

/* The most rows of a panel, whose columns are as wide as the micro-kernel. */
enum { MAX_DEPTH = 512 };
_Static_assert(MAX_DEPTH * VECTORS * VECTOR_BYTES * 3 / 2 <= PANEL_BYTES, "a panel and its pairs must fit");

/* Indices into an axis's strides: the two factors, the result, and the first of B's bounds. */
enum { A, B, C, BOUND, STRIDES = BOUND + MAX_BOUNDS };

/* An offset for each of those. */
typedef struct {
    int64_t in[STRIDES];
} offsets;

/* Some axes, innermost first, that are counted through as one. */
enum { MAX_CHAIN = 4 };
typedef struct {
    int rank;
    int64_t count;
    product_axis axes[MAX_CHAIN];
} chain;

/* c[i][j] += a[i][k] * b[k][j]. j steps through c by one, and k through a by `a_step`. */
typedef struct {
    product_axis rows;
    chain columns, depth;
    int64_t a_step, limits[MAX_BOUNDS];
    int is_padded;
} matrices;

/* Drops the axes of count 1, merges neighbours that are contiguous in everything, and returns the new rank. */
static int merge_axes(int rank, product_axis *axes) {
    int kept = 0;
    for (int next = 0; next < rank; next++) {
        product_axis axis = axes[next];
        if (axis.count == 1) continue;
        int joins = kept > 0;
        for (int k = 0; joins && k < STRIDES; k++) joins = axes[kept - 1].strides[k] == axis.count * axis.strides[k];
        if (joins) axis.count *= axes[--kept].count;
        axes[kept++] = axis;
    }
    return kept;
}

static int is_bounded(const product_axis *axis) {
    int any = 0;
    for (int k = BOUND; k < STRIDES; k++) any |= axis->strides[k] != 0;
    return any;
}

static product_axis take_axis(int *rank, product_axis *axes, int number) {
    const product_axis taken = axes[number];
    memmove(axes + number, axes + number + 1, (--*rank - number) * sizeof *axes);
    return taken;
}

/* Removes and returns the axes along which `still` does not vary, and `dense` steps evenly by `step`. */
static chain take_chain(int *rank, product_axis *axes, int still, int dense, int64_t step) {
    chain taken = {.count = 1, .axes = {{.count = 1}}};
    for (int k = *rank - 1; k >= 0 && taken.rank < MAX_CHAIN; k--) {
        if (axes[k].strides[still] != 0 || axes[k].strides[dense] != taken.count * step) continue;
        taken.count *= axes[k].count;
        taken.axes[taken.rank++] = take_axis(rank, axes, k);
        k = *rank;
    }
    taken.rank += !taken.rank;
    return taken;
}

/* Removes the axes of the matrices. Where none suits, the matrices have a count of 1. */
static matrices take_matrices(int *rank, product_axis *axes) {
    matrices all = {.rows = {.count = 1}, .columns = take_chain(rank, axes, A, C, 1), .a_step = INT64_MAX};
    for (int k = 0; k < *rank; k++)
        if (axes[k].strides[C] == 0) all.a_step = least(all.a_step, axes[k].strides[A]);
    if (all.a_step == INT64_MAX) all.a_step = 0;
    all.depth = take_chain(rank, axes, C, A, all.a_step);
    int longest = -1;
    for (int k = 0; k < *rank; k++) {
        const int fits = axes[k].strides[B] == 0 && !is_bounded(&axes[k]) && axes[k].strides[C] != 0;
        if (fits && (longest < 0 || axes[k].count >= axes[longest].count)) longest = k;
    }
    if (longest >= 0) all.rows = take_axis(rank, axes, longest);
    return all;
}

static offsets stepped(offsets from, const product_axis *axis, int64_t steps) {
    for (int k = 0; k < STRIDES; k++) from.in[k] += steps * axis->strides[k];
    return from;
}

/* Returns the offsets at a number of steps through a chain. */
__attribute__((always_inline)) static inline offsets along(offsets from, const chain *chain, int64_t steps) {
    for (int k = 0; k < chain->rank - 1; steps /= chain->axes[k++].count)
        from = stepped(from, &chain->axes[k], steps % chain->axes[k].count);
    return stepped(from, &chain->axes[chain->rank - 1], steps);
}

/* Returns the depth of the strips in which to read B where it lies, or 0 if it is worth packing.
 *
 * Packing pays only over many rows, or if B's rows, which are `bytes` apart, would split vectors over cache
 * lines. Rows that are a large power of two apart share a few cache sets, so only a few stay in the cache.
 */
static int64_t unpacked_depth(const matrices *all, int64_t bytes) {
    const int64_t rows = all->rows.count;
    if (rows > ROWS && (bytes % VECTOR_BYTES || rows > all->columns.count)) return 0;
    return bytes % 4096 ? (rows <= 128) * 128 : (rows <= 48) * 32;
}

/* The part of a product that is computed from one packed panel of B. */
typedef struct {
    int64_t rows, columns, depth;
    /* The strides between rows in A, B and C, and along the depth in A. */
    int64_t a_down, b_down, c_down, a_step;
    /* What the next panel will be packed from, and the bytes between its rows. */
    const char *next;
    int64_t next_down;
} strip;

/* The bf16 instruction flushes subnormals to zero. None can arise from values that are 0 or at least 2^-55, as
 * every sum is then a multiple of 2^-124. It is used on AMD's processors, where it has twice the rate of f32.
 */
#if defined(__AVX512F__) && defined(__AVX512BF16__) && (defined(__znver3__) || defined(__znver4__) || defined(__znver5__))
#define PAIRED(name) name##_bf16
#define MULTIPLY_PAIRS(total, a, b) __asm__("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b))
#define HALF(bits) ((bits) >> 16)
#define MISFIT(bits) ((bits) << 16 | (words)(((bits) << 1) - 1 < ((127u - 55) << 24) - 1))
#endif
#define T float
#define TYPED(name) name##_f32
#include "multiply_typed.h"

#define T double
#define TYPED(name) name##_f64
#include "multiply_typed.h"

/* The i16 instructions wrap just as i32 arithmetic does, so the result is the same. */
#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
#define PAIRED(name) name##_i16
#ifdef __AVX512VNNI__
#define MULTIPLY_PAIRS(total, a, b) __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b))
#else
#define MULTIPLY_PAIRS(total, a, b)                                    \
    do {                                                               \
        VECTOR sums;                                                   \
        __asm__("vpmaddwd %2, %1, %0" : "=v"(sums) : "v"(a), "v"(b));  \
        total += sums;                                                 \
    } while (0)
#endif
#define HALF(bits) (bits)
#define MISFIT(bits) (((bits) + 0x8000) >> 16)
#endif
#define T int32_t
#define TYPED(name) name##_i32
#include "multiply_typed.h"
