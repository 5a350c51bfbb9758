/* Multiplies a strip in blocks that fit the registers. `MULTIPLY_ADD` is the arithmetic on vectors of `T`. */

/* Adds to one block of the result, which stays in registers over the whole depth. `rows` and `vectors` must
 * be constants, so that the loops unroll. A row past the end repeats the last one, and is not stored.
 */
__attribute__((always_inline)) static inline void TYPED(block)(const T *a, const T *b, T *c, const strip *part,
                                                               int rows, int vectors) {
    const T *a_rows[ROWS];
    VECTOR totals[ROWS][VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        a_rows[i] = a + least(i, part->rows - 1) * part->a_down;
        UNROLLED for (int j = 0; j < vectors; j++) totals[i][j] = (VECTOR){0};
    }
    const char *next = part->next;
    for (int64_t left = part->depth, at = 0; left > 0; left--, at += part->a_step, b += part->b_down) {
        __builtin_prefetch(next, 0, 2);
        next += part->next_down;
        UNROLLED for (int i = 0; i < rows; i++) {
            UNROLLED for (int j = 0; j < vectors; j++) MULTIPLY_ADD(totals[i][j], a_rows[i][at], ((const VECTOR *)b)[j]);
        }
    }
    T edge[ROWS][WIDTH];
    const int is_whole = part->rows >= rows && part->columns == vectors * PER_VECTOR;
    const int64_t c_down = part->c_down;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            if (is_whole) ((VECTOR *)(c + i * c_down))[j] += totals[i][j];
            else ((VECTOR *)edge[i])[j] = totals[i][j];
        }
    }
    for (int i = 0; !is_whole && i < least(rows, part->rows); i++) {
#pragma omp simd
        for (int j = 0; j < part->columns; j++) c[i * c_down + j] += edge[i][j];
    }
}

/* Runs the micro-kernel down all the rows, in smaller blocks for the last few. Each of the first blocks
 * prefetches one cache line from every row of the next strip, so that memory works beside the arithmetic.
 */
__attribute__((always_inline)) static inline void TYPED(blocks)(const T *a, const T *b, T *c, strip part,
                                                                int vectors) {
    for (int line = 1; part.rows > 0; line++) {
        const int rows = part.rows > 2 * FEW_ROWS || (part.rows > FEW_ROWS && part.rows <= ROWS) ? ROWS : FEW_ROWS;
        if (rows == ROWS) TYPED(block)(a, b, c, &part, ROWS, vectors);
        else TYPED(block)(a, b, c, &part, FEW_ROWS, vectors);
        a += rows * part.a_down, c += rows * part.c_down, part.rows -= rows;
        if (line * 64 < VECTORS * VECTOR_BYTES) part.next += 64;
        else part.next_down = 0;
    }
}

/* Computes all the rows of at most WIDTH columns. `b` may be read to the end of the last column's vector.
 * Inlined, it would have to share the registers, and its inner loop would spill.
 */
__attribute__((noinline)) static void TYPED(multiply_blocks)(const T *a, const T *b, T *c, strip part) {
    const int64_t vectors = tiles_in(part.columns, PER_VECTOR);
    if (vectors == VECTORS) TYPED(blocks)(a, b, c, part, VECTORS);
    else if (VECTORS > 3 && vectors == 3) TYPED(blocks)(a, b, c, part, VECTORS - 1);
    else if (VECTORS > 2 && vectors == 2) TYPED(blocks)(a, b, c, part, 2);
    else if (vectors == 1) TYPED(blocks)(a, b, c, part, 1);
}

#undef MULTIPLY_ADD
