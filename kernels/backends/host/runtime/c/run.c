/* Runs all of a plan's launches in one call, `run_steps`. `../launcher.py` mirrors its structures. */
#include "runtime.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Locates a tensor: `offset` bytes from the base address with the number `base`. */
typedef struct {
    int64_t base, offset;
} place;

/* One launch of a kernel. `cores` has a count for each phase, and `places` an entry for each tensor. */
typedef struct {
    void (*kernel)(device *, const void *tiling);
    const int64_t *tiling, *cores;
    const place *places;
    int64_t phases, tensor_count, scratch_bytes, threads;
} step;

/* A gather index that was out of range. A `tensor` of -1 means instead that scratch could not be
 * allocated.
 */
typedef struct {
    int64_t step, tensor, index, limit;
} fault;

/* Describes a Python tuple of `count` NumPy arrays: where it holds them, and where each holds its address. */
typedef struct {
    int64_t count, items_offset, data_offset;
} tuple_layout;

/* One phase of a step, as the pool runs it. `device` comes first, so that a callback can cast back
 * to this.
 */
typedef struct {
    device device;
    const step *step;
    atomic_int *has_failed;
    fault *fault;
} job;

/* The header of a thread's allocation. The packing area follows it, and then `bytes` of scratch. */
typedef struct {
    _Alignas(64) int64_t bytes;
} room;

static pthread_key_t rooms;

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&rooms, free); }

/* Returns this thread's scratch, grown to `bytes`, or NULL. It is kept until the thread ends. */
static char *scratch_for(int64_t bytes) {
    room *own = pthread_getspecific(rooms);
    if (!own || own->bytes < bytes) {
        free(own);
        own = aligned_alloc(sizeof(room), sizeof(room) * (1 + tiles_in(PANEL_BYTES + bytes, sizeof(room))));
        pthread_setspecific(rooms, own);
        if (!own) return NULL;
        own->bytes = bytes;
    }
    return (char *)(own + 1) + PANEL_BYTES;
}

/* Records a fault, unless another thread already has. */
static void fail(device *device, int64_t tensor, int64_t index, int64_t limit) {
    job *self = (job *)device;
    if (!atomic_exchange(self->has_failed, 1)) *self->fault = (fault){0, tensor, index, limit};
}

static void run_core(void *shared, int64_t core) {
    job own = *(job *)shared;
    own.device.core = core;
    own.device.scratch = scratch_for(own.step->scratch_bytes);
    if (own.device.scratch) own.step->kernel(&own.device, own.step->tiling);
    else fail(&own.device, -1, 0, 0);
}

/* Runs a step's phases in turn, and returns whether it failed. */
static int run_step(const step *step, const int64_t *bases, fault *fault) {
    void *tensors[step->tensor_count];
    for (int64_t k = 0; k < step->tensor_count; k++)
        tensors[k] = (void *)(intptr_t)(bases[step->places[k].base] + step->places[k].offset);
    atomic_int has_failed = 0;
    job job = {{0, 0, 0, tensors, NULL, multiply_f32, multiply_f64, multiply_i32, sort_keys, fail},
               step, &has_failed, fault};
    for (; job.device.phase < step->phases && !has_failed; job.device.phase++) {
        job.device.cores = step->cores[job.device.phase];
        run_in_pool(run_core, &job, job.device.cores, step->threads);
    }
    return has_failed;
}

/* Runs steps up to the first that has no kernel. Returns NULL, or a fault that is this thread's to read. */
const fault *run_steps(const step *steps, const int64_t *bases) {
    static _Thread_local fault found;
    for (const step *each = steps; each->kernel; each++) {
        if (run_step(each, bases, &found)) {
            found.step = each - steps;
            return &found;
        }
    }
    return NULL;
}

const fault *run_steps_on_arrays(const step *steps, const tuple_layout *layout, const char *tuple) {
    const char *const *arrays = (const char *const *)(tuple + layout->items_offset);
    int64_t bases[1 + layout->count];
    bases[0] = 0;
    for (int64_t k = 0; k < layout->count; k++) bases[1 + k] = *(const intptr_t *)(arrays[k] + layout->data_offset);
    return run_steps(steps, bases);
}
