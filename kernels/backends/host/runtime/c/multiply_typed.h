/* A blocked product of matrices of type `T`. multiply.c includes this once for each type.
 *
 * From the outside in: `multiply` picks the axes, `batch` loops over the extra ones, `product` blocks for the
 * cache and packs B, `strip` and `blocks` block for the registers, and `block` is the micro-kernel.
 */

typedef T TYPED(vector) __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));
#define VECTOR TYPED(vector)
#define PER_VECTOR (VECTOR_BYTES / (int)sizeof(T))
#define WIDTH (VECTORS * PER_VECTOR)

/* Adds to one block of the result, which stays in registers over the whole depth. `rows` and `vectors` must
 * be constants, so that the loops unroll. A row past the end repeats the last one, and is not stored.
 */
__attribute__((always_inline)) static inline void TYPED(block)(const T *a, const T *b, int64_t b_stride, T *c,
                                                               const matrices *part, int rows, int vectors) {
    const int64_t a_stride = part->depth.strides[A];
    const T *a_rows[ROWS];
    VECTOR totals[ROWS][VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        a_rows[i] = a + least(i, part->rows.count - 1) * part->rows.strides[A];
        UNROLLED for (int j = 0; j < vectors; j++) totals[i][j] = (VECTOR){0};
    }
    for (int64_t left = part->depth.count, at = 0; left > 0; left--, at += a_stride, b += b_stride) {
        UNROLLED for (int i = 0; i < rows; i++) {
            UNROLLED for (int j = 0; j < vectors; j++) totals[i][j] += a_rows[i][at] * ((const VECTOR *)b)[j];
        }
    }
    T edge[ROWS][WIDTH];
    const int is_whole = part->rows.count >= rows && part->columns.count == vectors * PER_VECTOR;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            if (is_whole) ((VECTOR *)(c + i * part->rows.strides[C]))[j] += totals[i][j];
            else ((VECTOR *)edge[i])[j] = totals[i][j];
        }
    }
    for (int i = 0; !is_whole && i < least(rows, part->rows.count); i++) {
#pragma omp simd
        for (int j = 0; j < part->columns.count; j++) c[i * part->rows.strides[C] + j] += edge[i][j];
    }
}

/* Runs the micro-kernel down all the rows, in smaller blocks for the last few. */
__attribute__((always_inline)) static inline void TYPED(blocks)(const T *a, const T *b, int64_t b_stride, T *c,
                                                                matrices part, int vectors) {
    while (part.rows.count > 0) {
        const int rows = part.rows.count > 2 * FEW_ROWS ? ROWS : FEW_ROWS;
        if (rows == ROWS) TYPED(block)(a, b, b_stride, c, &part, ROWS, vectors);
        else TYPED(block)(a, b, b_stride, c, &part, FEW_ROWS, vectors);
        a += rows * part.rows.strides[A], c += rows * part.rows.strides[C], part.rows.count -= rows;
    }
}

/* Computes a strip: all the rows of at most WIDTH columns. `b` may be read past the last column, up to the
 * end of the registers that the strip uses.
 */
static void TYPED(strip)(const T *a, const T *b, int64_t b_stride, T *c, matrices part) {
    if (part.columns.count <= PER_VECTOR) TYPED(blocks)(a, b, b_stride, c, part, 1);
    else if (part.columns.count <= 2 * PER_VECTOR) TYPED(blocks)(a, b, b_stride, c, part, 2);
    else TYPED(blocks)(a, b, b_stride, c, part, VECTORS);
}

/* Packs B into one panel for each strip, WIDTH wide and padded with zeros. It reads B in memory order. */
static void TYPED(pack)(const T *b, T *panels, product_axis depth, product_axis columns) {
    const int64_t down = depth.strides[B], across = columns.strides[B], panel = depth.count * WIDTH;
    const int64_t whole = columns.count / WIDTH, copied = across == 1 ? whole * WIDTH : 0, rows_ahead = 24;
    for (int64_t k = 0; copied && k < depth.count; k++) {
        for (int64_t strip = 0; strip < whole; strip++) {
            const T *from = b + k * down + strip * WIDTH;
            UNROLLED for (int j = 0; j < VECTORS; j++) {
                __builtin_prefetch(from + rows_ahead * down + j * PER_VECTOR);
                ((VECTOR *)(panels + strip * panel + k * WIDTH))[j] = ((const VECTOR *)from)[j];
            }
        }
    }
    if (columns.count % WIDTH) memset(panels + whole * panel, 0, panel * sizeof(T));
    for (int64_t start = copied; start < columns.count; start += PER_VECTOR) {
        T *to = panels + start / WIDTH * panel + start % WIDTH;
        const int64_t count = least(PER_VECTOR, columns.count - start);
        for (int64_t k = 0; k < depth.count; k++) {
            const T *from = b + k * down + start * across;
            if (count < PER_VECTOR) {
                for (int j = 0; j < count; j++) to[k * WIDTH + j] = from[j * across];
            } else {
#pragma omp simd
                for (int j = 0; j < PER_VECTOR; j++) to[k * WIDTH + j] = from[j * across];
            }
        }
    }
}

/* Multiplies two matrices, taking as much of B at a time as fits PANEL_BYTES. */
static void TYPED(product)(const T *a, const T *b, T *c, matrices all, T *panels) {
    const int64_t room = PANEL_BYTES / sizeof(T), most_depth = 512;
    const int64_t depth = tiles_in(all.depth.count, tiles_in(all.depth.count, most_depth));
    const int64_t most_columns = room / depth / WIDTH * WIDTH;
    for (int64_t k = 0; k < all.depth.count; k += depth) {
        for (int64_t j = 0; j < all.columns.count; j += most_columns) {
            matrices part = all;
            part.depth.count = least(depth, all.depth.count - k);
            const int64_t columns = part.columns.count = least(most_columns, all.columns.count - j);
            const T *own_b = b + k * all.depth.strides[B] + j * all.columns.strides[B];
            /* One block of rows reads each element just once, so packing would gain nothing. */
            const int in_place = all.rows.count <= ROWS && all.columns.strides[B] == 1 && columns % WIDTH == 0;
            if (!in_place) TYPED(pack)(own_b, panels, part.depth, part.columns);
            for (int64_t start = 0; start < columns; start += WIDTH) {
                part.columns.count = least(WIDTH, columns - start);
                const T *panel = in_place ? own_b + start : panels + start * part.depth.count;
                TYPED(strip)(a + k * all.depth.strides[A], panel, in_place ? all.depth.strides[B] : WIDTH,
                             c + j + start, part);
            }
        }
    }
}

/* Multiplies the matrices at each point of the remaining axes. */
static void TYPED(batch)(const T *a, const T *b, T *c, const matrices *all, T *panels, int rank,
                         const product_axis *axes) {
    if (rank == 0) TYPED(product)(a, b, c, *all, panels);
    for (int64_t step = 0; rank > 0 && step < axes->count; step++) {
        const int64_t *strides = axes->strides;
        TYPED(batch)(a + step * strides[A], b + step * strides[B], c + step * strides[C], all, panels, rank - 1,
                     axes + 1);
    }
}

/* Adds a * b to c at every point of the axes, which it overwrites. */
void TYPED(multiply)(device *dev, const T *a, const T *b, T *c, int rank, product_axis *axes) {
    for (int k = 0; k < rank; k++)
        if (axes[k].count == 0) return;
    rank = merge_axes(rank, axes);
    const int swaps = put_columns_in_b(rank, axes);
    matrices all;
    all.columns = take_axis(&rank, axes, A);
    all.depth = take_axis(&rank, axes, C);
    all.rows = take_axis(&rank, axes, B);
    TYPED(batch)(swaps ? b : a, swaps ? a : b, c, &all, (T *)(dev->scratch - PANEL_BYTES), rank, axes);
}

#undef VECTOR
#undef PER_VECTOR
#undef WIDTH
