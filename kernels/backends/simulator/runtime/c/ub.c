/* Models a core's UB: its buffers, the queues that pass them between pipes, and which pipe may
 * touch which.
 */
#include "simulator.h"

#include <stdlib.h>

enum { JUNK_BYTE = 0xA5 };

static const char *const pipe_names[] = {"load", "vector", "matrix", "store"};

/* Takes the next aligned `bytes` of UB for a new buffer, and fills them with junk. */
static buffer reserve(simulator *self, int64_t bytes, buffer_state state, direction direction) {
    const chip *chip = self->chip;
    int64_t address = tiles_in(self->used, chip->alignment) * chip->alignment;
    if (bytes < 0 || bytes > chip->ub_bytes - address)
        fault(self, "it needs %" PRId64 " bytes of UB, but %s has %" PRId64, address + bytes, chip->name,
              chip->ub_bytes);
    if (self->buffer_count == self->buffer_room) {
        ub_buffer *larger = allocate(self, self->buffer_room += 64, sizeof *larger);
        if (self->buffers) memcpy(larger, self->buffers, self->buffer_count * sizeof *larger);
        free(self->buffers);
        self->buffers = larger;
    }
    self->used = address + bytes;
    if (self->moves_data) {
        memset(self->ub + address, JUNK_BYTE, bytes);
        memset(self->known + address, 0, bytes);
    }
    self->buffers[self->buffer_count] = (ub_buffer){address, bytes, state, direction, .filler = -1};
    return (buffer)self->buffer_count++;
}

static buffer make_scratch(device *device, int64_t bytes) {
    simulator *self = (simulator *)device;
    begin_instruction(self, "scratch");
    return reserve(self, bytes, SCRATCH, QUEUE_OUT);
}

static queue make_queue(device *device, direction direction, int64_t depth, int64_t bytes) {
    simulator *self = (simulator *)device;
    const chip *chip = self->chip;
    begin_instruction(self, "queue");
    int64_t wanted = 1, there = direction == QUEUE_IN ? chip->in_queues : chip->out_queues;
    for (int64_t other = 0; other < self->queue_count; other++) wanted += self->queues[other].direction == direction;
    if (wanted > there)
        fault(self, "it needs %" PRId64 " %s queues, but %s has %" PRId64, wanted,
              direction == QUEUE_IN ? "incoming" : "outgoing", chip->name, there);
    if (depth < 1 || depth > chip->queue_depth)
        fault(self, "a queue of %" PRId64 " buffers, but %s has 1 to %" PRId64, depth, chip->name, chip->queue_depth);
    self->queues[self->queue_count] = (ub_queue){(buffer)self->buffer_count, direction, .depth = depth};
    while (depth--) reserve(self, bytes, FREE, direction);
    return (queue)self->queue_count++;
}

static ub_queue *begin_queue_instruction(simulator *self, const char *name, queue handle) {
    begin_instruction(self, name);
    if (handle < 0 || handle >= self->queue_count) fault(self, "there is no queue %d", handle);
    return &self->queues[handle];
}

static ub_buffer *find_buffer(simulator *self, buffer handle) {
    if (handle < 0 || handle >= self->buffer_count) fault(self, "there is no buffer %d", handle);
    return &self->buffers[handle];
}

/* Takes a queue's next buffer, to be filled. A core issues its instructions in order, so if an acquire or a
 * pop would have to wait, what it waits for can never come: that is a deadlock.
 */
static buffer acquire(device *device, queue handle) {
    simulator *self = (simulator *)device;
    ub_queue *queue = begin_queue_instruction(self, "acquire", handle);
    int64_t turn = queue->acquired++ % queue->depth;
    ub_buffer *taken = &self->buffers[queue->first + turn];
    if (taken->state != FREE)
        fault(self, "queue %d would deadlock: its next buffer has not been released", handle);
    taken->state = FILLING;
    taken->filler = -1;
    if (self->moves_data) memset(self->known + taken->address, 0, taken->bytes);
    self->counters->forms[FORM_DOUBLE_BUFFER] += turn > 0;
    return (buffer)(queue->first + turn);
}

static void push(device *device, queue handle) {
    simulator *self = (simulator *)device;
    ub_queue *queue = begin_queue_instruction(self, "push", handle);
    if (queue->pushed == queue->acquired) fault(self, "queue %d has no acquired buffer to push", handle);
    self->buffers[queue->first + queue->pushed++ % queue->depth].state = QUEUED;
}

static buffer pop(device *device, queue handle) {
    simulator *self = (simulator *)device;
    ub_queue *queue = begin_queue_instruction(self, "pop", handle);
    if (queue->popped == queue->pushed) fault(self, "queue %d would deadlock: nothing was pushed to it", handle);
    buffer next = (buffer)(queue->first + queue->popped++ % queue->depth);
    self->buffers[next].state = DRAINING;
    return next;
}

static void release(device *device, buffer handle) {
    simulator *self = (simulator *)device;
    begin_instruction(self, "release");
    if (find_buffer(self, handle)->state != DRAINING) fault(self, "buffer %d was not popped", handle);
    self->buffers[handle].state = FREE;
}

/* Installs this file's instructions in a device. */
void connect_ub(device *device) {
    device->scratch = make_scratch;
    device->queue = make_queue;
    device->acquire = acquire;
    device->push = push;
    device->pop = pop;
    device->release = release;
}

void check_queues_drained(simulator *self) {
    for (buffer handle = 0; handle < self->buffer_count; handle++) {
        if (self->buffers[handle].state > FREE)
            fault(self, "buffer %d was never released, so the next kernel would deadlock", handle);
    }
}

/* Returns why a pipe may not touch a buffer now, or NULL if it may. */
static const char *objection(const ub_buffer *used, pipe_kind pipe, int writes) {
    switch (used->state) {
    case SCRATCH: return pipe == PIPE_VECTOR ? NULL : "is scratch, which the vector pipe owns";
    case FREE: return "has been released";
    case QUEUED: return "is still in its queue";
    case DRAINING: return writes ? "has been handed to the pipes that read it" : NULL;
    case FILLING: break;
    }
    int may_fill = used->direction == QUEUE_OUT ? pipe == PIPE_VECTOR : pipe == PIPE_LOAD || pipe == PIPE_MATRIX;
    int is_taken = used->filler >= 0 && used->filler != (int)pipe;
    return may_fill && !is_taken ? NULL : "is still owned by the pipe that fills it";
}

/* Returns a buffer that a pipe is about to read or write, after checking that it may. */
ub_buffer *use_buffer(simulator *self, buffer handle, pipe_kind pipe, int writes) {
    ub_buffer *used = find_buffer(self, handle);
    const char *reason = objection(used, pipe, writes);
    if (reason)
        fault(self, "the %s pipe %s buffer %d, which %s", pipe_names[pipe], writes ? "writes" : "reads", handle, reason);
    if (writes) used->filler = pipe;
    return used;
}

/* Checks that the element offsets from `low` to `high`, inclusive, lie inside a buffer. */
void check_span(simulator *self, buffer handle, int64_t low, int64_t high, int64_t width) {
    int64_t bytes = self->buffers[handle].bytes;
    if (low < 0 || high >= bytes / width)
        fault(self, "byte offset %" PRId64 " is outside buffer %d, which has %" PRId64 " bytes of UB",
              (low < 0 ? low : high) * width, handle, bytes);
}

void check_aligned(simulator *self, buffer handle, int64_t bytes, const char *what) {
    if (bytes % self->chip->alignment)
        fault(self, "misaligned UB address: the %s in buffer %d is %" PRId64 " bytes, not a multiple of %" PRId64,
              what, handle, bytes, self->chip->alignment);
}
