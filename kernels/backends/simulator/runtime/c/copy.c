/* Carries out loads and stores: checks what the chip's DMA allows, moves the bytes, and times the copy. */
#include "simulator.h"

/* The least and the greatest element offset that an access touches. */
typedef struct {
    int64_t low, high;
} span;

/* Extends a span by the steps from `begin` up to `end` of one axis. */
static void widen(span *span, int64_t stride, int64_t begin, int64_t end) {
    span->low += least(stride * begin, stride * (end - 1));
    span->high += greatest(stride * begin, stride * (end - 1));
}

/* Checks that the chip's DMA can do a copy of this kind and shape. */
static void check_form(simulator *self, const copy *copy, pipe_kind pipe) {
    const chip *chip = self->chip;
    int64_t most = copy->nddma ? chip->nddma_axes : chip->copy_axes;
    if (copy->tensor < 0 || copy->tensor >= self->launch->tensor_count)
        fault(self, "there is no tensor %d", copy->tensor);
    const char *name = self->subject = self->launch->tensors[copy->tensor].name;
    if (copy->nddma && !most) fault(self, "%s has no NDDMA, to copy '%s' with", chip->name, name);
    if (pipe == PIPE_STORE && (copy->nddma || copy->bound_count))
        fault(self, "only a load can use NDDMA or pad, not the store to '%s'", name);
    if (pipe == PIPE_LOAD && copy->combine) fault(self, "only a store can combine, not the load of '%s'", name);
    if (copy->nddma && copy->indexed) fault(self, "NDDMA cannot gather from '%s'", name);
    if (copy->rank < 1 || copy->rank > most)
        fault(self, "a copy of '%s' over %d axes, but %s takes 1 to %" PRId64 "%s", name, copy->rank, chip->name,
              most, most == 2 ? ": it has no loop mode" : "");
    const copy_axis *run = &copy->axes[copy->rank - 1];
    if (run->ub_stride != 1 || run->index_stride || (run->gm_stride != 1 && !copy->nddma))
        fault(self, "the last axis of a copy of '%s' must be a contiguous run", name);
    for (const copy_axis *axis = copy->axes; axis <= run; axis++) {
        if (axis->count < 0 || (axis < run && !copy->nddma && axis->count > chip->copy_rows))
            fault(self, "a copy of %" PRId64 " rows of '%s', but %s takes 0 to %" PRId64, axis->count, name,
                  chip->name, chip->copy_rows);
    }
    for (const bound *b = copy->bounds; b < copy->bounds + copy->bound_count; b++) {
        if (b->axis < 0 || b->axis >= copy->rank) fault(self, "a bound on '%s' names no axis of the copy", name);
    }
}

/* Checks the alignment and the bounds of a copy's side in UB. */
static void check_tile(simulator *self, const copy *copy, int64_t width) {
    span tile = {copy->ub_offset, copy->ub_offset};
    check_aligned(self, copy->ub, copy->ub_offset * width, "offset");
    for (int axis = 0; axis < copy->rank; axis++) {
        widen(&tile, copy->axes[axis].ub_stride, 0, copy->axes[axis].count);
        if (axis < copy->rank - 1 && !self->chip->packed_rows)
            check_aligned(self, copy->ub, copy->axes[axis].ub_stride * width, "row pitch");
    }
    check_span(self, copy->ub, tile.low, tile.high, width);
}

static void check_in_tensor(simulator *self, const tensor *tensor, span span) {
    if (span.low < 0 || span.high >= tensor->length)
        fault(self, "offset %" PRId64 " is outside '%s', which has %" PRId64 " elements",
              span.low < 0 ? span.low : span.high, tensor->name, tensor->length);
}

/* Reads and checks the index of a gathered or scattered row, and returns where the row starts in GM. */
static int64_t look_up(simulator *self, const copy *copy, const tensor *tensor, const row *row) {
    const lookup *gather = copy->indexed;
    check_span(self, gather->indices, row->index, row->index, gather->width);
    int64_t address = self->buffers[gather->indices].address + row->index * gather->width;
    if (memchr(self->known + address, 0, gather->width))
        fault(self, "a value that was never written is used as an index into '%s'", tensor->name);
    int64_t index = read_index(gather, self->ub + address);
    if (index < -gather->limit || index >= gather->limit)
        fault(self, "%s index %" PRId64 " is out of range for an axis of %" PRId64 " in '%s'",
              strcmp(self->doing, "store") ? "gather" : "scatter", index, gather->limit, tensor->name);
    int64_t start = row->gm + (index < 0 ? index + gather->limit : index) * gather->stride;
    check_in_tensor(self, tensor, (span){start, start + row->count - 1});
    return start;
}

/* Checks that a window lies inside its tensor, and returns its elements, not counting broadcast repeats. */
static int64_t check_window(simulator *self, const copy *copy, const tensor *tensor, const window *inside) {
    span reach = {copy->gm_offset, copy->gm_offset};
    int64_t elements = 1;
    for (int number = 0; number < copy->rank; number++) {
        const copy_axis *axis = &copy->axes[number];
        widen(&reach, axis->gm_stride, inside->begin[number], inside->end[number]);
        if (axis->gm_stride || axis->index_stride) elements *= inside->end[number] - inside->begin[number];
    }
    if (!copy->indexed) check_in_tensor(self, tensor, reach);
    return elements;
}

/* Returns a copy's cycles. `copy_cycles` in ../../compiler/cost_model.py must agree. */
static int64_t cycles_of(const simulator *self, const copy *copy, pipe_kind pipe, int64_t width) {
    const chip *chip = self->chip;
    const copy_axis *run = &copy->axes[copy->rank - 1];
    int64_t bytes = tiles_in(run->count * width, chip->burst_bytes) * chip->burst_bytes;
    /* To write part of a burst, the memory first reads it. */
    if (pipe == PIPE_STORE && bytes != run->count * width) bytes += chip->burst_bytes;
    if (run->gm_stride != 1) bytes = run->count * (run->gm_stride ? chip->nddma_element_bytes : width);
    for (const copy_axis *axis = copy->axes; axis < run; axis++) bytes *= axis->count;
    int64_t alone = tiles_in(bytes, chip->copy_bytes_per_cycle);
    return chip->copy_startup_cycles + greatest(alone, tiles_in(bytes * self->device.cores, chip->gm_bytes_per_cycle));
}

/* Counts the features of the chip that a copy uses. */
static void count_forms(simulator *self, const copy *copy, int64_t width) {
    int64_t *forms = self->counters->forms;
    const copy_axis *rows = &copy->axes[greatest(copy->rank - 2, 0)];
    forms[FORM_PACKED_ROWS] += copy->rank > 1 && rows->count > 1 && rows->ub_stride * width % self->chip->alignment;
    forms[FORM_NDDMA] += copy->nddma != 0;
    forms[FORM_LOOP_MODE] += !copy->nddma && copy->rank > 2;
    forms[FORM_GATHER] += copy->indexed != NULL;
    forms[FORM_PADDING] += copy->bound_count > 0;
}

/* Fills a padded load's whole tile. The part inside the bounds is then read over it. */
static void fill_tile(simulator *self, const copy *copy, const window *whole, int64_t width) {
    row row = first_row(copy, whole);
    do {
        int64_t address = self->buffers[copy->ub].address + row.ub * width;
        copy_run(self->ub + address, (const uint8_t *)&copy->fill, row.count, 0, width);
        memset(self->known + address, 1, row.count * width);
    } while (next_row(copy, whole, &row));
}

static void read_window(simulator *self, const copy *copy, const window *inside, const tensor *tensor) {
    int64_t width = tensor->width, stride = copy->axes[copy->rank - 1].gm_stride;
    self->counters->gm_read_bytes += check_window(self, copy, tensor, inside) * width;
    row row = first_row(copy, inside);
    do {
        int64_t start = copy->indexed ? look_up(self, copy, tensor, &row) : row.gm;
        int64_t address = self->buffers[copy->ub].address + row.ub * width;
        copy_run(self->ub + address, tensor->data + start * width, row.count, stride, width);
        note_read(self, copy->tensor, start, row.count, stride, self->known + address);
    } while (next_row(copy, inside, &row));
}

static void write_window(simulator *self, const copy *copy, const window *whole, const tensor *tensor) {
    int64_t width = tensor->width;
    self->counters->gm_write_bytes += check_window(self, copy, tensor, whole) * width;
    row row = first_row(copy, whole);
    do {
        int64_t start = copy->indexed ? look_up(self, copy, tensor, &row) : row.gm;
        int64_t address = self->buffers[copy->ub].address + row.ub * width;
        void *const rows[] = {self->ub + address, tensor->data + start * width};
        if (copy->combine) check_written(self, copy->tensor, start, row.count);
        note_write(self, copy->tensor, start, row.count, self->known + address);
        if (copy->combine) copy->combine(row.count, rows, (int64_t[]){1, 1});
        else memcpy(rows[1], rows[0], row.count * width);
    } while (next_row(copy, whole, &row));
}

/* Implements `device.load`. */
void simulate_load(device *device, const copy *copy) {
    simulator *self = (simulator *)device;
    begin_instruction(self, "load");
    check_form(self, copy, PIPE_LOAD);
    const tensor *tensor = &self->launch->tensors[copy->tensor];
    ub_buffer *tile = use_buffer(self, copy->ub, PIPE_LOAD, 1);
    ub_buffer *indices = copy->indexed ? use_buffer(self, copy->indexed->indices, PIPE_LOAD, 0) : NULL;
    window whole = whole_window(copy), inside = bounded_window(copy);
    if (whole.is_empty) return;
    check_tile(self, copy, tensor->width);
    if (self->moves_data && !inside.is_whole) fill_tile(self, copy, &whole, tensor->width);
    if (self->moves_data && !inside.is_empty) read_window(self, copy, &inside, tensor);
    count_forms(self, copy, tensor->width);
    int64_t ready = greatest(tile->read_until, indices ? indices->written_at : 0);
    occupy_pipe(self, PIPE_LOAD, ready, cycles_of(self, copy, PIPE_LOAD, tensor->width));
    tile->written_at = self->clocks[PIPE_LOAD];
    if (indices) indices->read_until = greatest(indices->read_until, self->clocks[PIPE_LOAD]);
}

/* Implements `device.store`. */
void simulate_store(device *device, const copy *copy) {
    simulator *self = (simulator *)device;
    begin_instruction(self, "store");
    check_form(self, copy, PIPE_STORE);
    const tensor *tensor = &self->launch->tensors[copy->tensor];
    int64_t width = tensor->width;
    ub_buffer *tile = use_buffer(self, copy->ub, PIPE_STORE, 0);
    ub_buffer *indices = copy->indexed ? use_buffer(self, copy->indexed->indices, PIPE_STORE, 0) : NULL;
    window whole = whole_window(copy);
    if (whole.is_empty) return;
    check_tile(self, copy, width);
    if (self->moves_data) write_window(self, copy, &whole, tensor);
    count_forms(self, copy, width);
    int64_t ready = greatest(tile->written_at, indices ? indices->written_at : 0);
    occupy_pipe(self, PIPE_STORE, ready, cycles_of(self, copy, PIPE_STORE, width));
    tile->read_until = greatest(tile->read_until, self->clocks[PIPE_STORE]);
    if (indices) indices->read_until = greatest(indices->read_until, self->clocks[PIPE_STORE]);
}
