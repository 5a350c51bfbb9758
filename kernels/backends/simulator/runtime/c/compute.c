/* Carries out vector and matrix instructions.
 *
 * The arithmetic is the kernel's own flat loop. This file checks the instruction, propagates junk from its
 * operands to its results, and times it. A `box` holds an instruction's counts, padded to three axes.
 */
#include "simulator.h"

/* Where an operand lies in UB, in bytes, over exactly three axes. */
typedef struct {
    int64_t address, width, strides[MOST_COMPUTE_AXES];
} area;

static int ops_of(const function *function) {
    return function->basic_ops + function->divide_ops + function->special_ops;
}

/* Says whether a list of words with spaces between has this word. */
static int has_word(const char *words, const char *word, size_t length) {
    for (size_t own; *words; words += own + (words[own] == ' ')) {
        own = strcspn(words, " ");
        if (own == length && !memcmp(words, word, length)) return 1;
    }
    return 0;
}

/* Checks that the chip can do an instruction: its pipe, rank, ops and operands. */
static void check_function(simulator *self, const function *function, int rank) {
    const chip *chip = self->chip;
    int most_axes = function->pipe == PIPE_MATRIX ? 3 : 2, operands = function->reads + function->writes;
    if (function->pipe != PIPE_VECTOR && function->pipe != PIPE_MATRIX) fault(self, "that pipe cannot compute");
    if (rank < 1 || rank > most_axes) fault(self, "it runs over %d axes, but its pipe takes 1 to %d", rank, most_axes);
    if (ops_of(function) > chip->vector_ops)
        fault(self, "a vector function of %d ops, but %s takes %" PRId64 " in one instruction", ops_of(function),
              chip->name, chip->vector_ops);
    if (operands > chip->vector_operands)
        fault(self, "it has %d operands, but %s takes %" PRId64, operands, chip->name, chip->vector_operands);
    if (function->shuffles && (ops_of(function) || function->accumulates)) fault(self, "a shuffle cannot compute");
    for (const char *op = function->bf16_ops; op && *op; op += *op == ' ') {
        size_t length = strcspn(op, " ");
        if (!has_word(chip->bf16_ops, op, length)) fault(self, "%s has no %.*s in bf16", chip->name, (int)length, op);
        op += length;
    }
}

/* Checks an operand's strides, alignment and bounds, and returns its area. A row must start at an aligned
 * address, unless it is a single repeated element or the instruction is a shuffle.
 */
static area check_operand(simulator *self, const function *function, int rank, const int64_t *counts,
                          const operand *operand, int64_t width) {
    area result = {self->buffers[operand->ub].address + operand->offset * width, width, {0}};
    int64_t low = operand->offset, high = low, step = operand->strides[rank - 1];
    int is_run = step != 0 && !function->shuffles;
    if (is_run && step != 1)
        fault(self, "it steps by %" PRId64 " in buffer %d, which only a shuffle can do", step, operand->ub);
    if (is_run) check_aligned(self, operand->ub, operand->offset * width, "offset");
    for (int axis = 0; axis < rank; axis++) {
        int64_t stride = operand->strides[axis];
        *(stride < 0 ? &low : &high) += stride * (counts[axis] - 1);
        result.strides[MOST_COMPUTE_AXES - rank + axis] = stride * width;
        if (is_run && axis < rank - 1 && !self->chip->packed_rows)
            check_aligned(self, operand->ub, stride * width, "row pitch");
    }
    check_span(self, operand->ub, low, high, width);
    return result;
}

/* With `marks`, marks all of an area as known. Otherwise, says whether all of it is known. */
static int visit_area(uint8_t *known, const area *area, const int64_t *box, int marks) {
    int64_t counts[MOST_COMPUTE_AXES], bytes = area->width;
    for (int axis = 0; axis < MOST_COMPUTE_AXES; axis++) counts[axis] = area->strides[axis] ? box[axis] : 1;
    if (area->strides[2] == area->width) {
        bytes *= counts[2];
        counts[2] = 1;
    }
    for (int64_t plane = 0; plane < counts[0]; plane++) {
        for (int64_t line = 0; line < counts[1]; line++) {
            uint8_t *at = known + area->address + plane * area->strides[0] + line * area->strides[1];
            for (int64_t i = 0; i < counts[2]; i++, at += area->strides[2]) {
                if (marks) memset(at, 1, bytes);
                else if (memchr(at, 0, bytes)) return 0;
            }
        }
    }
    return 1;
}

/* Marks each result as junk if an operand at the same point is junk. It goes element by element only if some
 * operand holds junk. `areas` has the `reads` operands that are read, then the results.
 */
static void spread_junk(uint8_t *known, const function *function, const area *areas, int reads, const int64_t *box) {
    int total = reads + function->writes, all_known = 1;
    for (int k = 0; k < reads; k++) all_known &= visit_area(known, &areas[k], box, 0);
    for (int k = reads; all_known && !function->accumulates && k < total; k++) visit_area(known, &areas[k], box, 1);
    for (int64_t point = 0; !all_known && point < box[0] * box[1] * box[2]; point++) {
        int64_t plane = point / (box[1] * box[2]), line = point / box[2] % box[1], i = point % box[2];
        int is_known = 1;
        for (int k = 0; k < total; k++) {
            const int64_t *strides = areas[k].strides;
            uint8_t *at = known + areas[k].address + plane * strides[0] + line * strides[1] + i * strides[2];
            if (k < reads) is_known &= !memchr(at, 0, areas[k].width);
            else if (!is_known || !function->accumulates) memset(at, is_known, areas[k].width);
        }
    }
}

/* Returns an instruction's cycles. `compute_cycles` in ../../compiler/cost_model.py must agree. */
static int64_t cycles_of(const chip *chip, const function *function, const int64_t *box) {
    int64_t widest = 1, operands = function->reads + function->writes;
    for (int k = 0; k < operands; k++) widest = greatest(widest, function->widths[k]);
    if (function->pipe == PIPE_MATRIX) {
        int64_t blocks = tiles_in(function->widths[0], 2);
        for (int axis = 0; axis < MOST_COMPUTE_AXES; axis++) blocks *= tiles_in(box[axis], chip->matrix_side);
        return chip->matrix_startup_cycles + blocks;
    }
    int64_t each = operands * chip->operand_cycles + function->shuffles * chip->shuffle_cycles +
                   function->basic_ops * chip->basic_cycles + function->divide_ops * chip->divide_cycles +
                   function->special_ops * chip->special_cycles;
    if (function->sorts) each *= greatest(ceil_log(box[2], 2), 1);
    return chip->vector_startup_cycles + box[1] * tiles_in(box[2] * widest, chip->vector_bytes) * each;
}

/* Counts the features of the chip that an instruction uses. */
static void count_forms(int64_t *forms, const function *function, int rank, const int64_t *box,
                        const operand *operands) {
    int computes = function->pipe == PIPE_VECTOR && ops_of(function);
    for (const operand *read = operands; computes && read < operands + function->reads; read++) {
        int still = 0;
        for (int axis = 0; axis < rank; axis++) still += read->strides[axis] == 0;
        if (still && read->ub != COUNTER) forms[still == rank ? FORM_UB_SCALAR : FORM_INLINE_BROADCAST]++;
        for (int k = 0; k < function->writes; k++) forms[FORM_IN_PLACE] += read->ub == operands[function->reads + k].ub;
    }
    forms[FORM_ROW_LOOP] += computes && box[1] > 1;
    forms[FORM_SHUFFLE] += function->shuffles;
    forms[FORM_MATRIX] += function->pipe == PIPE_MATRIX && function->accumulates;
    forms[FORM_VECTOR_FUNCTION] += ops_of(function) > 1;
}

/* Implements `device.compute`. */
void simulate_compute(device *device, const function *function, int32_t rank, const int64_t *counts,
                      const operand *operands) {
    simulator *self = (simulator *)device;
    begin_instruction(self, function->name);
    check_function(self, function, rank);
    int64_t box[MOST_COMPUTE_AXES] = {1, 1, 1}, ready = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (counts[axis] < 0) fault(self, "its count is %" PRId64, counts[axis]);
        box[MOST_COMPUTE_AXES - rank + axis] = counts[axis];
    }
    if (!box[0] || !box[1] || !box[2]) return;

    int total = function->reads + function->writes, in_ub = 0;
    area areas[MOST_OPERANDS];
    uint8_t *bases[MOST_OPERANDS];
    for (int k = 0; k < total; k++) {
        int writes = k >= function->reads;
        if (operands[k].ub == COUNTER && !writes) continue;
        ub_buffer *used = use_buffer(self, operands[k].ub, function->pipe, writes);
        areas[in_ub++] = check_operand(self, function, rank, counts, &operands[k], function->widths[k]);
        bases[k] = self->ub + used->address;
        /* A write waits for earlier reads of its buffer, and a read for the last write. */
        ready = greatest(ready, writes ? used->read_until : used->written_at);
    }
    if (self->moves_data) {
        spread_junk(self->known, function, areas, in_ub - function->writes, box);
        run_rows(function, rank, counts, operands, bases);
    }
    count_forms(self->counters->forms, function, rank, box, operands);
    occupy_pipe(self, function->pipe, ready, cycles_of(self->chip, function, box));
    for (int k = 0; k < total; k++) {
        if (operands[k].ub == COUNTER) continue;
        ub_buffer *used = &self->buffers[operands[k].ub];
        int64_t *moment = k < function->reads ? &used->read_until : &used->written_at;
        *moment = greatest(*moment, self->clocks[function->pipe]);
    }
}
