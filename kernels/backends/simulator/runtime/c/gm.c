/* Detects races, stray writes and unwritten outputs in GM, with a tag for each element of a tensor.
 *
 * Inputs need no tags. They cannot be written, and the kernel that produced one had to fill all of it.
 */
#include "simulator.h"

/* The low bits of a tag hold the core, plus one, that touched the element since the last barrier. A writer's
 * tag also says whether the element was ever WRITTEN, is KNOWN not to be junk, or is a GAP between the
 * elements of a strided output.
 */
enum { CORE_BITS = 0x0FFF, SEVERAL_CORES = 0x0FFF, WRITTEN = 0x1000, KNOWN = 0x2000, GAP = 0x4000 };

/* Clears the GAP tag of each real element of a strided tensor. */
static void open_elements(uint16_t *tags, const tensor *tensor, int axis) {
    if (axis == tensor->rank) *tags = 0;
    for (int64_t i = 0; axis < tensor->rank && i < tensor->shape[axis]; i++)
        open_elements(tags + i * tensor->strides[axis], tensor, axis + 1);
}

/* Allocates the tags of every output and workspace. */
void open_tensors(simulator *self) {
    self->tags = allocate(self, self->launch->tensor_count, sizeof *self->tags);
    for (int64_t number = 0; number < self->launch->tensor_count; number++) {
        const tensor *tensor = &self->launch->tensors[number];
        if (tensor->role == ROLE_INPUT) continue;
        uint16_t *tags = self->tags[number].writers = allocate(self, tensor->length, sizeof *tags);
        int64_t elements = 1;
        for (int axis = 0; axis < tensor->rank; axis++) elements *= tensor->shape[axis];
        if (elements == tensor->length) continue;
        for (int64_t i = 0; i < tensor->length; i++) tags[i] = GAP;
        open_elements(tags, tensor, 0);
    }
}

/* Records a read of `count` elements and checks it for races. Sets `known` for each byte that is not junk. */
void note_read(simulator *self, int number, int64_t start, int64_t count, int64_t stride, uint8_t *known) {
    const tensor *tensor = &self->launch->tensors[number];
    gm_tags *tags = &self->tags[number];
    memset(known, 1, count * tensor->width);
    if (!tags->writers) return;
    if (!tags->readers) tags->readers = allocate(self, tensor->length, sizeof *tags->readers);
    int me = (int)self->device.core + 1;
    for (int64_t i = 0, at = start; i < count; i++, at += stride) {
        int writer = tags->writers[at] & CORE_BITS;
        if (writer && writer != me)
            fault(self, "reads offset %" PRId64 " of '%s', which core %d wrote, with no barrier between", at,
                  tensor->name, writer - 1);
        tags->readers[at] = tags->readers[at] && tags->readers[at] != me ? SEVERAL_CORES : me;
        if (!(tags->writers[at] & KNOWN)) memset(known + i * tensor->width, 0, tensor->width);
    }
}

/* Checks and records the write of one element. */
static void write_element(simulator *self, int number, int64_t at, int is_known) {
    const tensor *tensor = &self->launch->tensors[number];
    gm_tags *tags = &self->tags[number];
    int me = (int)self->device.core + 1, writer = tags->writers[at] & CORE_BITS;
    if (tags->writers[at] & GAP)
        fault(self, "writes offset %" PRId64 " of '%s', which is a gap between its elements", at, tensor->name);
    if (writer && writer != me)
        fault(self, "writes offset %" PRId64 " of '%s', which core %d also wrote", at, tensor->name, writer - 1);
    if (tags->readers && tags->readers[at] && tags->readers[at] != me)
        fault(self, "writes offset %" PRId64 " of '%s', which another core read, with no barrier between", at,
              tensor->name);
    if (!is_known && tensor->role == ROLE_OUTPUT)
        fault(self, "a value that was never written reaches offset %" PRId64 " of '%s'", at, tensor->name);
    tags->writers[at] = me | WRITTEN | (is_known ? KNOWN : 0);
}

/* Checks and records a write of `count` contiguous elements. `known` says which bytes are not junk. */
void note_write(simulator *self, int number, int64_t start, int64_t count, const uint8_t *known) {
    const tensor *tensor = &self->launch->tensors[number];
    uint16_t *tags = self->tags[number].writers, seen = 0;
    if (!tags) fault(self, "writes offset %" PRId64 " of '%s', which is an input or a constant", start, tensor->name);
#pragma omp simd reduction(| : seen)
    for (int64_t i = start; i < start + count; i++) seen |= tags[i];
    if (seen || self->tags[number].readers || memchr(known, 0, count * tensor->width)) {
        for (int64_t i = 0; i < count; i++)
            write_element(self, number, start + i, !memchr(known + i * tensor->width, 0, tensor->width));
        return;
    }
    /* The usual case, a first write of real values to a tensor that nobody has read, needs no more checks. */
    uint16_t tag = (uint16_t)(self->device.core + 1) | WRITTEN | KNOWN;
#pragma omp simd
    for (int64_t i = start; i < start + count; i++) tags[i] = tag;
}

/* Checks that `count` contiguous elements, which a store is about to add to, hold real values. */
void check_written(simulator *self, int number, int64_t start, int64_t count) {
    const uint16_t *tags = self->tags[number].writers;
    for (int64_t i = start; tags && i < start + count; i++) {
        if (!(tags[i] & KNOWN))
            fault(self, "adds to offset %" PRId64 " of '%s', which was never written", i, self->launch->tensors[number].name);
    }
}

/* Forgets which cores touched each element, since accesses in different phases cannot race. */
void pass_barrier(simulator *self) {
    for (int64_t number = 0; number < self->launch->tensor_count; number++) {
        gm_tags *tags = &self->tags[number];
        int64_t length = self->launch->tensors[number].length;
        for (int64_t i = 0; tags->writers && i < length; i++) tags->writers[i] &= ~CORE_BITS;
        if (tags->readers) memset(tags->readers, 0, length * sizeof *tags->readers);
    }
}

void check_outputs_written(simulator *self) {
    for (int64_t number = 0; number < self->launch->tensor_count; number++) {
        const tensor *tensor = &self->launch->tensors[number];
        const uint16_t *tags = self->tags[number].writers;
        for (int64_t i = 0; tensor->role == ROLE_OUTPUT && i < tensor->length; i++) {
            if (!tags[i]) fault(self, "no core wrote offset %" PRId64 " of the output '%s'", i, tensor->name);
        }
    }
}
