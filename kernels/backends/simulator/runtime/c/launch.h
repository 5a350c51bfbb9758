/* Defines what Python passes to the simulator for one launch, and helpers that walk an instruction's rows.
 *
 * `../launcher.py` mirrors `tensor` and `launch`.
 */
#ifndef KERNELS_LAUNCH_H
#define KERNELS_LAUNCH_H

#include "device.h"

#include <string.h>

typedef enum { ROLE_INPUT, ROLE_OUTPUT, ROLE_WORKSPACE } tensor_role;

/* A tensor in GM, with elements of `width` bytes. `length` counts elements, gaps included. `shape` and
 * `strides` say which of an output's elements are not gaps.
 */
typedef struct {
    const char *name;
    uint8_t *data;
    int64_t role, width, length, rank;
    const int64_t *shape, *strides;
} tensor;

/* One call of a kernel. `fault` stays empty unless the kernel breaks a rule. */
typedef struct {
    void (*kernel)(device *, const void *tiling);
    const int64_t *tiling;
    const tensor *tensors;
    int64_t tensor_count, phases;
    const int64_t *cores; /* for each phase */
    char fault[512];
} launch;

/* The part of a copy that touches GM: for each axis, the steps from `begin` up to `end`. */
typedef struct {
    int64_t begin[MOST_COPY_AXES], end[MOST_COPY_AXES];
    int is_whole, is_empty;
} window;

/* Returns the window of all of a copy, padding included. */
static inline window whole_window(const copy *copy) {
    window result = {.is_whole = 1};
    for (int axis = 0; axis < copy->rank; axis++) {
        result.end[axis] = copy->axes[axis].count;
        result.is_empty |= result.end[axis] == 0;
    }
    return result;
}

/* Returns the window that lies inside a load's bounds. */
static inline window bounded_window(const copy *copy) {
    window result = whole_window(copy);
    for (const bound *b = copy->bounds; b < copy->bounds + copy->bound_count; b++) {
        /* Mirrored, so that the step is never negative. */
        int64_t step = b->step < 0 ? -b->step : b->step;
        int64_t start = b->step < 0 ? b->limit - 1 - b->start : b->start;
        int64_t *begin = &result.begin[b->axis], *end = &result.end[b->axis];
        if (step == 0) {
            *end = start >= 0 && start < b->limit ? *end : 0;
        } else {
            *begin = greatest(*begin, -floor_divide(start, step));
            *end = least(*end, floor_divide(b->limit - 1 - start, step) + 1);
        }
        result.is_whole &= *begin == 0 && *end == copy->axes[b->axis].count;
        result.is_empty |= *begin >= *end;
    }
    return result;
}

/* A cursor over the rows of a copy: where the current one starts in GM, in the tile and among the indices. */
typedef struct {
    int64_t step[MOST_COPY_AXES], gm, ub, index, count;
} row;

static inline void move_row(const copy_axis *axis, row *row, int64_t steps) {
    row->gm += steps * axis->gm_stride;
    row->ub += steps * axis->ub_stride;
    row->index += steps * axis->index_stride;
}

static inline row first_row(const copy *copy, const window *window) {
    row result = {.gm = copy->gm_offset, .ub = copy->ub_offset, .index = copy->indexed ? copy->indexed->offset : 0};
    for (int axis = 0; axis < copy->rank; axis++) {
        result.step[axis] = window->begin[axis];
        move_row(&copy->axes[axis], &result, window->begin[axis]);
    }
    result.count = window->end[copy->rank - 1] - window->begin[copy->rank - 1];
    return result;
}

/* Advances to the window's next row, like an odometer. Returns 0 after the last. */
static inline int next_row(const copy *copy, const window *window, row *row) {
    for (int axis = copy->rank - 2; axis >= 0; axis--) {
        int wraps = row->step[axis] + 1 == window->end[axis];
        int64_t steps = wraps ? window->begin[axis] - row->step[axis] : 1;
        row->step[axis] += steps;
        move_row(&copy->axes[axis], row, steps);
        if (!wraps) return 1;
    }
    return 0;
}

/* Copies `count` elements to contiguous memory. A stride of 0 repeats one. */
static inline void copy_run(uint8_t *to, const uint8_t *from, int64_t count, int64_t stride, int64_t width) {
    if (stride == 1) {
        memcpy(to, from, count * width);
        return;
    }
    for (int64_t i = 0; i < count; i++, to += width, from += stride * width) {
        if (width == 4) memcpy(to, from, 4);
        else if (width == 2) memcpy(to, from, 2);
        else memcpy(to, from, width);
    }
}

/* Reads an index, little-endian. One too large for int64_t is out of range anyway, so it saturates. */
static inline int64_t read_index(const lookup *gather, const uint8_t *at) {
    uint64_t bits = 0;
    int spare = 64 - 8 * gather->width;
    memcpy(&bits, at, gather->width);
    if (gather->is_signed) return (int64_t)(bits << spare) >> spare;
    return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
}

/* Calls a function's flat loop for each row. `bases` holds the address of each operand's buffer. */
static inline void run_rows(const function *function, int rank, const int64_t *counts, const operand *operands,
                            uint8_t *const bases[]) {
    int total = function->reads + function->writes;
    int64_t planes = rank > 2 ? counts[rank - 3] : 1, rows = rank > 1 ? counts[rank - 2] : 1;
    int64_t steps[MOST_OPERANDS], counters[MOST_OPERANDS];
    void *at[MOST_OPERANDS];
    for (int k = 0; k < total; k++) steps[k] = operands[k].strides[rank - 1];
    for (int64_t plane = 0; plane < planes; plane++) {
        for (int64_t line = 0; line < rows; line++) {
            for (int k = 0; k < total; k++) {
                const operand *each = &operands[k];
                counters[k] = each->offset + plane * each->strides[0] + line * each->strides[rank > 2];
                at[k] = each->ub == COUNTER ? (void *)&counters[k] : bases[k] + counters[k] * function->widths[k];
            }
            function->loop(counts[rank - 1], at, steps);
        }
    }
}

#endif
