/* The host's matrix product, over any number of axes.
 *
 * It picks the three axes that make a product of matrices, and loops over the rest. This file sorts out the
 * axes, and multiply_typed.h does the arithmetic.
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
enum { ROWS = 6, FEW_ROWS = 2 };

/* Only a loop that is wholly unrolled keeps its array in registers. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 8")
#endif

/* Indices into an axis's strides: the two factors, and the result. */
enum { A, B, C };

/* c[i][j] += a[i][k] * b[k][j], where j steps through c by one. */
typedef struct {
    product_axis rows, columns, depth;
} matrices;

/* Drops the axes of count 1, merges neighbours that are contiguous in A, B and C, and returns the
 * new rank.
 */
static int merge_axes(int rank, product_axis *axes) {
    int kept = 0;
    for (int next = 0; next < rank; next++) {
        product_axis axis = axes[next];
        if (axis.count == 1) continue;
        int joins = kept > 0;
        for (int k = A; joins && k <= C; k++) joins = axes[kept - 1].strides[k] == axis.count * axis.strides[k];
        if (joins) axis.count *= axes[--kept].count;
        axes[kept++] = axis;
    }
    return kept;
}

/* Removes and returns the longest axis along which the operand `still` has stride 0: A for the columns, B for
 * the rows, and C for the depth. If there is none, it returns an axis of count 1.
 */
static product_axis take_axis(int *rank, product_axis *axes, int still) {
    int best = -1;
    for (int k = 0; k < *rank; k++) {
        const int64_t *strides = axes[k].strides;
        int fits = strides[still] == 0 && (still == C || (still == A ? strides[C] == 1 : strides[C] != 0));
        if (fits && (best < 0 || axes[k].count >= axes[best].count)) best = k;
    }
    if (best < 0) return (product_axis){.count = 1};
    product_axis taken = axes[best];
    memmove(axes + best, axes + best + 1, (--*rank - best) * sizeof *axes);
    return taken;
}

/* Makes B the factor that varies along the result's contiguous axis. Returns whether it swapped A and B. */
static int put_columns_in_b(int rank, product_axis *axes) {
    int swaps = 0;
    for (int k = 0; k < rank; k++) swaps |= axes[k].strides[C] == 1 && axes[k].strides[A] != 0;
    for (int k = 0; swaps && k < rank; k++) {
        int64_t *strides = axes[k].strides, first = strides[A];
        strides[A] = strides[B], strides[B] = first;
    }
    return swaps;
}

#define T float
#define TYPED(name) name##_float
#include "multiply_typed.h"
#undef T
#undef TYPED

#define T double
#define TYPED(name) name##_double
#include "multiply_typed.h"
