/* The instruction set on this machine's processor: one thread, no timeline, and no check but a gather's. */
#include "launch.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

/* Nothing overlaps here, so a queue is one buffer, and a buffer's handle is its address in UB. */
typedef struct {
    device device;
    launch *launch;
    uint8_t *ub;
    int64_t used;
    jmp_buf stop;
} host;

static buffer reserve(device *device, int64_t bytes) {
    host *self = (host *)device;
    self->used += bytes;
    return (buffer)(self->used - bytes);
}

static queue make_queue(device *device, direction direction, int64_t depth, int64_t bytes) {
    (void)direction, (void)depth;
    return reserve(device, bytes);
}

static buffer take(device *device, queue queue) {
    (void)device;
    return queue;
}

static void give(device *device, int32_t handle) { (void)device, (void)handle; }

static int64_t look_up(host *self, const copy *copy, const row *row) {
    const lookup *gather = copy->gather;
    int64_t index = read_index(gather, self->ub + gather->indices + row->index * gather->width);
    if (index < -gather->limit || index >= gather->limit) {
        snprintf(self->launch->fault, sizeof self->launch->fault,
                 "gather index %lld is out of range for an axis of %lld in '%s'", (long long)index,
                 (long long)gather->limit, self->launch->tensors[copy->tensor].name);
        longjmp(self->stop, 1);
    }
    return (index < 0 ? index + gather->limit : index) * gather->stride;
}

static void load(device *device, const copy *copy) {
    host *self = (host *)device;
    const tensor *tensor = &self->launch->tensors[copy->tensor];
    int64_t width = tensor->width, stride = copy->axes[copy->rank - 1].gm_stride;
    uint8_t *tile = self->ub + copy->ub;
    window whole = whole_window(copy), inside = bounded_window(copy);
    if (whole.is_empty) return;
    if (!inside.is_whole) {
        row row = first_row(copy, &whole);
        do copy_run(tile + row.ub * width, (const uint8_t *)&copy->fill, row.count, 0, width);
        while (next_row(copy, &whole, &row));
    }
    if (inside.is_empty) return;
    row row = first_row(copy, &inside);
    do {
        int64_t start = row.gm + (copy->gather ? look_up(self, copy, &row) : 0);
        copy_run(tile + row.ub * width, tensor->data + start * width, row.count, stride, width);
    } while (next_row(copy, &inside, &row));
}

static void store(device *device, const copy *copy) {
    host *self = (host *)device;
    const tensor *tensor = &self->launch->tensors[copy->tensor];
    int64_t width = tensor->width;
    window whole = whole_window(copy);
    if (whole.is_empty) return;
    row row = first_row(copy, &whole);
    do memcpy(tensor->data + row.gm * width, self->ub + copy->ub + row.ub * width, row.count * width);
    while (next_row(copy, &whole, &row));
}

static void compute(device *device, const function *function, int32_t rank, const int64_t *counts,
                    const operand *operands) {
    uint8_t *bases[MOST_OPERANDS];
    for (int k = 0; k < function->reads + function->writes; k++)
        bases[k] = ((host *)device)->ub + greatest(operands[k].ub, 0);
    if (counts[rank - 1] > 0) run_rows(function, rank, counts, operands, bases);
}

static void run_phases(host *self) {
    device *device = &self->device;
    if (setjmp(self->stop)) return;
    for (device->phase = 0; device->phase < self->launch->phases; device->phase++) {
        device->cores = self->launch->cores[device->phase];
        for (device->core = 0; device->core < device->cores; device->core++) {
            self->used = 0;
            self->launch->kernel(device, self->launch->tiling);
        }
    }
}

/* Leaves a message in `launch->fault` if the kernel could not finish. */
void run_on_host(launch *launch) {
    host self = {{0, 0, 0, reserve, make_queue, take, give, take, give, load, store, compute}, .launch = launch};
    self.ub = malloc(launch->ub_bytes);
    if (self.ub) run_phases(&self);
    else snprintf(launch->fault, sizeof launch->fault, "there is no memory for the tiles");
    free(self.ub);
}
