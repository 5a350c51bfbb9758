/* Routines that work on a whole row. Each takes its length, and then each operand's address and stride. */

/* `before` and `after` are the same running totals: one for the row, or one for each element of it. */
void cumsum(int64_t count, const T *x, int64_t x_step, const T *before, int64_t before_step, T *y, int64_t y_step,
            T *after, int64_t after_step) {
    T total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || before_step) total = before[i * before_step];
        y[i * y_step] = after[i * after_step] = total = add(total, x[i * x_step]);
    }
}

void cumprod(int64_t count, const T *x, int64_t x_step, const T *before, int64_t before_step, T *y, int64_t y_step,
             T *after, int64_t after_step) {
    T total = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i == 0 || before_step) total = before[i * before_step];
        y[i * y_step] = after[i * after_step] = total = mul(total, x[i * x_step]);
    }
}

/* What a scatter that adds does to a row of its tensor. */
void accumulate(int64_t count, const T *x, int64_t x_step, T *total, int64_t total_step) {
    for (int64_t i = 0; i < count; i++) total[i * total_step] = add(total[i * total_step], x[i * x_step]);
}

/* Writes the lowest `count` keys of two sorted rows, each that long. `taken` says how many came from `a`. */
void merge(int64_t count, const T *a, int64_t a_step, const T *b, int64_t b_step, T *y, int64_t y_step,
           int64_t *taken, int64_t taken_step) {
    int64_t from_a = 0;
    for (int64_t i = 0; i < count; i++) {
        const T left = a[from_a * a_step], right = b[(i - from_a) * b_step];
        y[i * y_step] = minimum(left, right);
        from_a += left <= right;
    }
    *taken = from_a;
}

/* Merges the sorted runs of `x` that end at `middle` and at `end`. */
void merge_runs(const T *x, int64_t middle, int64_t end, T *y) {
    int64_t a = 0, b = middle;
    while (a < middle && b < end) {
        const int from_a = x[a] <= x[b];
        *y++ = minimum(x[a], x[b]);
        a += from_a;
        b += !from_a;
    }
    while (a < middle) *y++ = x[a++];
    while (b < end) *y++ = x[b++];
}

/* A merge sort, to and fro between `y` and `spare`, which are contiguous. It starts where it will end in `y`. */
void sort(int64_t count, const T *x, int64_t x_step, T *y, int64_t y_step, T *spare, int64_t spare_step) {
    T *from = ceil_log(count, 2) % 2 ? spare : y, *to = from == y ? spare : y;
    for (int64_t i = 0; i < count; i++) from[i] = x[i * x_step];
    for (int64_t run = 1; run < count; run *= 2) {
        for (int64_t start = 0; start < count; start += 2 * run)
            merge_runs(from + start, least(run, count - start), least(2 * run, count - start), to + start);
        T *const merged = to;
        to = from;
        from = merged;
    }
}
