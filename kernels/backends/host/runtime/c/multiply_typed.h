/* A blocked product of matrices of type `T`. multiply.c includes this once for each type.
 *
 * From the outside in: `multiply` picks the axes, `batch` loops over the extra ones, `product` blocks for the
 * cache and packs B, and `multiply_strip` hands each strip to blocks_typed.h, which has the micro-kernel.
 */

typedef T TYPED(vector) __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));
#define VECTOR TYPED(vector)
#define PER_VECTOR (VECTOR_BYTES / (int)sizeof(T))
#define WIDTH (VECTORS * PER_VECTOR)

#define MULTIPLY_ADD(total, a, b) total += a * b
#include "blocks_typed.h"
#include "pack_typed.h"

static inline T TYPED(sum_of_lanes)(VECTOR lanes) {
    typedef T piece __attribute__((vector_size(16)));
    const union { VECTOR whole; piece pieces[VECTOR_BYTES / 16]; } split = {lanes};
    piece sum = split.pieces[0];
    UNROLLED for (int k = 1; k < VECTOR_BYTES / 16; k++) sum += split.pieces[k];
    T total = sum[0];
    UNROLLED for (int k = 1; k < 16 / (int)sizeof(T); k++) total += sum[k];
    return total;
}

/* Computes one column as dot products, with its vectors along the depth, which must be dense in A. */
static void TYPED(dots)(const T *a, const T *b, T *c, const strip *part) {
    T column[MAX_DEPTH];
    for (int64_t k = 0; k < part->depth; k++) column[k] = b[k * part->b_down];
    for (int64_t row = 0; row < part->rows; row += FEW_ROWS) {
        const T *a_rows[FEW_ROWS];
        VECTOR totals[FEW_ROWS];
        UNROLLED for (int i = 0; i < FEW_ROWS; i++) {
            a_rows[i] = a + least(row + i, part->rows - 1) * part->a_down, totals[i] = (VECTOR){0};
        }
        int64_t k = 0;
        for (; k + PER_VECTOR <= part->depth; k += PER_VECTOR) {
            UNROLLED for (int i = 0; i < FEW_ROWS; i++) {
                totals[i] += *(const VECTOR *)(a_rows[i] + k) * *(const VECTOR *)(column + k);
            }
        }
        UNROLLED for (int i = 0; i < FEW_ROWS; i++) {
            T total = TYPED(sum_of_lanes)(totals[i]);
            for (int64_t rest = k; rest < part->depth; rest++) total += a_rows[i][rest] * column[rest];
            if (row + i < part->rows) c[(row + i) * part->c_down] += total;
        }
    }
}

/* Does as `multiply_blocks`, but for a few last columns, which would leave most of a vector idle. */
static void TYPED(multiply_strip)(const T *a, const T *b, T *c, strip part) {
    const int64_t spare = part.columns % PER_VECTOR;
    const int64_t dotted = part.a_step == 1 && part.depth >= 8 * PER_VECTOR && 4 * spare <= PER_VECTOR ? spare : 0;
    part.columns -= dotted;
    TYPED(multiply_blocks)(a, b, c, part);
    for (int64_t j = part.columns; j < part.columns + dotted; j++) TYPED(dots)(a, b + j, c + j, &part);
}

#ifdef PAIRED
#include "pairs_typed.h"
#define MULTIPLY_STRIP(a, b, c, part) TYPED(multiply_in_pairs)(a, b, c, part, panel)
#else
#define MULTIPLY_STRIP TYPED(multiply_strip)
#endif

/* Multiplies two matrices, a strip of B at a time. */
static void TYPED(product)(const T *a, const T *b, T *c, const matrices *all, offsets start, T *panel) {
    const product_axis *down = &all->depth.axes[0], *across = &all->columns.axes[0];
    const int is_plain = all->depth.rank == 1 && all->columns.rank == 1 && across->strides[B] == 1 && !all->is_padded;
    const int64_t unpacked = is_plain ? unpacked_depth(all, down->strides[B] * (int64_t)sizeof(T)) : 0;
    const int64_t even_depth = tiles_in(all->depth.count, tiles_in(all->depth.count, unpacked ? unpacked : MAX_DEPTH));
    const int64_t depth = tiles_in(even_depth, PER_VECTOR) * PER_VECTOR;
    strip part = {.rows = all->rows.count, .a_down = all->rows.strides[A], .c_down = all->rows.strides[C],
                  .a_step = all->a_step};
    a += start.in[A], c += start.in[C];
    for (int64_t k = 0; k < all->depth.count; k += depth) {
        part.depth = least(depth, all->depth.count - k);
        for (int64_t j = 0; j < all->columns.count; j += WIDTH) {
            part.columns = least(WIDTH, all->columns.count - j);
            const T *own = b + start.in[B] + k * down->strides[B] + j;
            /* After the last strip comes, most likely, the first of the next tile. */
            const int goes_down = j + WIDTH >= all->columns.count && k + depth < all->depth.count;
            const T *next = goes_down ? own - j + depth * down->strides[B] : own + WIDTH;
            part.next = (const char *)(is_plain ? next : panel);
            part.next_down = is_plain ? down->strides[B] * (int64_t)sizeof(T) : 0;
            const int in_place = unpacked && part.columns % PER_VECTOR == 0;
            part.b_down = in_place ? down->strides[B] : tiles_in(part.columns, PER_VECTOR) * PER_VECTOR;
            if (!in_place) TYPED(pack)(b, panel, all, start, k, j, &part);
            MULTIPLY_STRIP(a + k * all->a_step, in_place ? own : panel, c + j, part);
        }
    }
}

/* Multiplies the matrices at each point of the remaining axes. */
static void TYPED(batch)(const T *a, const T *b, T *c, const matrices *all, offsets start, T *panel, int rank,
                         const product_axis *axes) {
    if (rank == 0) TYPED(product)(a, b, c, all, start, panel);
    for (int64_t step = 0; rank > 0 && step < axes->count; step++)
        TYPED(batch)(a, b, c, all, stepped(start, axes, step), panel, rank - 1, axes + 1);
}

void TYPED(multiply)(device *dev, const T *a, const T *b, T *c, int rank, product_axis *axes, int bound_count,
                     const product_bound *bounds) {
    for (int k = 0; k < rank; k++)
        if (axes[k].count == 0) return;
    rank = merge_axes(rank, axes);
    matrices all = take_matrices(&rank, axes);
    offsets start = {{0}};
    all.is_padded = bound_count > 0;
    for (int k = 0; k < MAX_BOUNDS; k++) {
        start.in[BOUND + k] = k < bound_count ? bounds[k].position : 0;
        all.limits[k] = k < bound_count ? bounds[k].limit : 1;
    }
    TYPED(batch)(a, b, c, &all, start, (T *)(dev->scratch - PANEL_BYTES), rank, axes);
}

#undef MULTIPLY_STRIP
#undef VECTOR
#undef PER_VECTOR
#undef WIDTH
#undef T
#undef TYPED
