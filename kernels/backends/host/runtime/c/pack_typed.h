/* Packs a part of B, of type `T`, into a panel: dense rows that are each a whole number of vectors. */

/* Copies, or with no `from` zeroes, `height` rows of `width` elements. `width` must be a constant. */
__attribute__((always_inline)) static inline void TYPED(copy_columns)(T *to, int64_t to_down, const T *from,
                                                                      int64_t down, int64_t across,
                                                                      int64_t height, int width) {
    if (!from) {
        for (int64_t k = 0; k < height; k++) memset(to + k * to_down, 0, width * sizeof(T));
    } else if (across == 1) {
        for (int64_t k = 0; k < height; k++) memcpy(to + k * to_down, from + k * down, width * sizeof(T));
    } else {
        for (int64_t k = 0; k < height; k++) {
#pragma omp simd
            for (int j = 0; j < width; j++) to[k * to_down + j] = from[k * down + j * across];
        }
    }
}

/* Does the same for any width, in pieces of a fixed width. The last may overlap the one before. */
static void TYPED(copy)(T *to, int64_t to_down, const T *from, int64_t down, int64_t across, int64_t height,
                        int64_t width) {
    if (from && across == 1 && width == WIDTH) {
        for (int64_t k = 0; k < height; k++) {
            UNROLLED for (int j = 0; j < VECTORS; j++) {
                ((VECTOR *)(to + k * to_down))[j] = ((const VECTOR *)(from + k * down))[j];
            }
        }
        return;
    }
    const int piece = width >= 16 ? 16 : width >= 8 ? 8 : width >= 4 ? 4 : 1;
    for (int64_t next = 0; next < width; next += piece) {
        const int64_t j = least(next, width - piece);
        const T *own = from ? from + j * across : NULL;
        if (piece == 16) TYPED(copy_columns)(to + j, to_down, own, down, across, height, 16);
        else if (piece == 8) TYPED(copy_columns)(to + j, to_down, own, down, across, height, 8);
        else if (piece == 4) TYPED(copy_columns)(to + j, to_down, own, down, across, height, 4);
        else TYPED(copy_columns)(to + j, to_down, own, down, across, height, 1);
    }
}

/* Packs the strip that starts at the depth `k` and the column `j`, with zeros where B is padded.
 *
 * The outermost axis of a convolution's depth is the channel, and the others are the window. All channels are
 * padded alike, so one copy takes a run of columns at one place in the window, from every channel.
 */
static void TYPED(pack)(const T *b, T *panel, const matrices *all, offsets start, int64_t k, int64_t j,
                        const strip *part) {
    const product_axis *channel = &all->depth.axes[all->depth.rank - 1], *across = &all->columns.axes[0];
    const int64_t window = is_bounded(channel) ? all->depth.count : all->depth.count / channel->count;
    for (int64_t done = 0, run; done < part->columns; done += run) {
        run = least(part->columns - done, across->count - (j + done) % across->count);
        const offsets column = along(start, &all->columns, j + done);
        for (int64_t row = 0; row < least(window, part->depth); row++) {
            const offsets at = along(column, &all->depth, k + row);
            int64_t first = 0, end = run;
            for (int bound = 0; bound < MAX_BOUNDS; bound++)
                clip(&first, &end, at.in[BOUND + bound], across->strides[BOUND + bound], all->limits[bound]);
            const int64_t height = tiles_in(part->depth - row, window), to_down = window * part->b_down;
            T *to = panel + row * part->b_down + done;
            TYPED(copy)(to, to_down, NULL, 0, 0, height, first);
            TYPED(copy)(to + first, to_down, b + at.in[B] + first * across->strides[B], channel->strides[B],
                        across->strides[B], height, end - first);
            TYPED(copy)(to + end, to_down, NULL, 0, 0, height, run - end);
        }
    }
    TYPED(copy)(panel + part->columns, part->b_down, NULL, 0, 0, part->depth, part->b_down - part->columns);
}
