/* Runs a whole plan in one call. `backends/host/runtime/launcher.py` mirrors these structures. */
#include "runtime.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A tensor lies `offset` bytes from one of the addresses that a run is given. */
typedef struct {
    int64_t base, offset;
} place;

typedef struct {
    void (*kernel)(device *, const void *tiling);
    const int64_t *tiling, *cores;
    const place *places;
    int64_t phases, tensor_count, scratch_bytes, threads;
} step;

/* A `tensor` of -1 means that there was no memory for scratch. */
typedef struct {
    int64_t step, tensor, index, limit;
} fault;

typedef struct {
    fault fault;
    int64_t bases[];
} call;

typedef struct {
    device device;
    const step *step;
    atomic_int *has_failed;
    fault *fault;
} job;

typedef struct {
    _Alignas(64) int64_t bytes;
} room;

static pthread_key_t rooms;

__attribute__((constructor)) static void make_key(void) { pthread_key_create(&rooms, free); }

/* Each thread keeps its room until it ends. */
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

static int run_step(const step *step, const int64_t *bases, fault *fault) {
    void *tensors[step->tensor_count];
    for (int64_t k = 0; k < step->tensor_count; k++)
        tensors[k] = (void *)(intptr_t)(bases[step->places[k].base] + step->places[k].offset);
    atomic_int has_failed = 0;
    job job = {{0, 0, 0, tensors, NULL, multiply_float, multiply_double, fail}, step, &has_failed, fault};
    for (; job.device.phase < step->phases && !has_failed; job.device.phase++) {
        job.device.cores = step->cores[job.device.phase];
        run_in_pool(run_core, &job, job.device.cores, step->threads);
    }
    return has_failed;
}

/* The steps end with one that has no kernel. Returns 0, or else fills in the call's fault. */
int run_steps(const step *steps, call *call) {
    for (const step *each = steps; each->kernel; each++) {
        if (run_step(each, call->bases, &call->fault)) {
            call->fault.step = each - steps;
            return 1;
        }
    }
    return 0;
}
