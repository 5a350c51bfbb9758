/* Packs a part of B, of type `T`, into a panel: dense rows that are each a whole number of vectors. */

/* Copies, or with no `from` zeroes, `height` rows of `width` elements. `width` must be a constant. */
__attribute__((always_inline)) static inline void TYPED(copy_columns)(T *to, int64_t to_down, const T *from,
                                                                      int64_t down, int64_t across,
                                                                      int64_t height, int width) {
    if (!from) {
        for (int64_t k = 0; k < height; k++) memset(to + k * to_down, 0, width * sizeof(T));
    } else if (across == 1) {
        for (int64_t k = 0; k < height; k++) memcpy(to + k * to_down, from + k * down, width * sizeof(T));
#if defined(__clang__) || __GNUC__ >= 12
    } else if (across == 2 && width == 16) {
        /* The second load starts one early, so as to read nothing past the last element. */
        typedef T sixteen __attribute__((vector_size(16 * sizeof(T)), aligned(sizeof(T)), may_alias));
        for (int64_t k = 0; k < height; k++, from += down, to += to_down) {
            *(sixteen *)to = __builtin_shufflevector(*(const sixteen *)from, *(const sixteen *)(from + 15), 0, 2, 4, 6,
                                                     8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31);
        }
#endif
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
    /* A run ends with the innermost axis of the columns, such as a row of the image. */
    offsets columns[WIDTH];
    int64_t runs[WIDTH], run_count = 0;
    for (int64_t done = 0; done < part->columns; done += runs[run_count++]) {
        runs[run_count] = least(part->columns - done, across->count - (j + done) % across->count);
        columns[run_count] = along(start, &all->columns, j + done);
    }
    for (int64_t row = 0; row < least(window, part->depth); row++) {
        const offsets place = along((offsets){{0}}, &all->depth, k + row);
        const int64_t height = tiles_in(part->depth - row, window), to_down = window * part->b_down;
        T *to = panel + row * part->b_down;
        for (int run = 0; run < run_count; to += runs[run++]) {
            const int64_t *at = columns[run].in;
            int64_t first = 0, end = runs[run];
            for (int bound = BOUND; bound < STRIDES; bound++)
                clip(&first, &end, at[bound] + place.in[bound], across->strides[bound], all->limits[bound - BOUND]);
            if (first > 0) TYPED(copy)(to, to_down, NULL, 0, 0, height, first);
            TYPED(copy)(to + first, to_down, b + at[B] + place.in[B] + first * across->strides[B],
                        channel->strides[B], across->strides[B], height, end - first);
            if (end < runs[run]) TYPED(copy)(to + end, to_down, NULL, 0, 0, height, runs[run] - end);
        }
    }
    TYPED(copy)(panel + part->columns, part->b_down, NULL, 0, 0, part->depth, part->b_down - part->columns);
}
