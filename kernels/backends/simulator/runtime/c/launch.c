/* Runs a kernel, and holds the library's two entry points: `simulate` and `time_kernel`.
 *
 * Phases run in turn, and in each the cores run one after another. Their parallelism exists only in the
 * clocks: every pipe of a core has its own, on one timeline.
 */
#include "simulator.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Records a message, prefixed with the current core and instruction, and abandons the launch. */
void fault(simulator *self, const char *format, ...) {
    char *text = self->launch->fault;
    int room = sizeof self->launch->fault, used = 0;
    if (self->doing) {
        used = snprintf(text, room, "core %" PRId64 ", instruction %" PRId64 " (%.100s%s%.100s): ", self->device.core,
                        self->instruction, self->doing, self->subject ? " " : "", self->subject ? self->subject : "");
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, room - used, format, arguments);
    va_end(arguments);
    longjmp(self->stop, 1);
}

/* Returns zeroed memory for `count` items, or faults. */
void *allocate(simulator *self, int64_t count, int64_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) fault(self, "this machine has no memory left for the simulator's tags");
    return memory;
}

/* Notes which instruction is running, for fault messages and the trace. */
void begin_instruction(simulator *self, const char *name) {
    self->doing = name;
    self->subject = NULL;
    self->instruction++;
}

/* Advances a pipe's clock by one instruction, which starts when the pipe is free and no sooner than
 * `ready`.
 */
void occupy_pipe(simulator *self, pipe_kind pipe, int64_t ready, int64_t cycles) {
    int64_t start = greatest(self->clocks[pipe], ready);
    self->clocks[pipe] = start + cycles;
    self->counters->instructions++;
    if (self->trace) self->trace(self->device.core, pipe, self->doing, start, start + cycles);
    if (self->clocks[pipe] > self->cycle_limit) {
        self->counters->cycles = self->clocks[pipe];
        longjmp(self->stop, 1);
    }
}

/* Runs the kernel on one core from the cycle `start`, and returns the cycle at which it finishes. */
static int64_t run_core(simulator *self, int64_t start) {
    self->used = self->buffer_count = self->queue_count = self->instruction = 0;
    for (int pipe = 0; pipe < PIPE_COUNT; pipe++) self->clocks[pipe] = start;
    self->launch->kernel(&self->device, self->launch->tiling);
    begin_instruction(self, "finish");
    check_queues_drained(self);
    self->doing = NULL;
    self->counters->ub_peak_bytes = greatest(self->counters->ub_peak_bytes, self->used);
    for (int pipe = 0; pipe < PIPE_COUNT; pipe++) start = greatest(start, self->clocks[pipe]);
    return start;
}

/* Runs every core of a phase. Each starts `launch_cycles` after the one before. */
static void run_phase(simulator *self) {
    device *device = &self->device;
    counters *counters = self->counters;
    int64_t start = counters->cycles, busy = 0;
    device->cores = self->launch->cores[device->phase];
    if (device->cores < 1 || device->cores > self->chip->cores)
        fault(self, "it asks for %" PRId64 " cores, but %s has %" PRId64, device->cores, self->chip->name,
              self->chip->cores);
    for (device->core = 0; device->core < device->cores; device->core++) {
        int64_t issued = counters->instructions;
        start += self->chip->launch_cycles;
        counters->cycles = greatest(counters->cycles, run_core(self, start));
        busy += counters->instructions > issued;
    }
    counters->cores_used = greatest(counters->cores_used, busy);
}

/* Runs the phases, with a barrier between them. A fault or the cycle limit jumps back here. */
static void run_phases(simulator *self) {
    if (setjmp(self->stop)) return;
    if (self->moves_data) {
        self->ub = allocate(self, self->chip->ub_bytes, 1);
        self->known = allocate(self, self->chip->ub_bytes, 1);
        open_tensors(self);
    }
    for (self->device.phase = 0; self->device.phase < self->launch->phases; self->device.phase++) {
        if (self->moves_data && self->device.phase > 0) pass_barrier(self);
        run_phase(self);
    }
    if (self->moves_data) check_outputs_written(self);
}

static void run(simulator *self) {
    connect_ub(&self->device);
    self->device.load = simulate_load;
    self->device.store = simulate_store;
    self->device.compute = simulate_compute;
    run_phases(self);
    for (int64_t number = 0; self->tags && number < self->launch->tensor_count; number++) {
        free(self->tags[number].writers);
        free(self->tags[number].readers);
    }
    free(self->tags);
    free(self->buffers);
    free(self->known);
    free(self->ub);
}

/* Runs a launch and adds to `counters`. It leaves a message in `launch->fault` if the kernel broke a rule. */
void simulate(launch *launch, const chip *chip, counters *counters, tracer *trace) {
    simulator self = {.chip = chip, .launch = launch, .counters = counters, .trace = trace};
    self.moves_data = 1;
    self.cycle_limit = INT64_MAX;
    run(&self);
}

/* Returns the cycles that `simulate` would count, or some number above `limit` as soon as they pass it. Time
 * does not depend on data, so none is moved and the tensors need no memory.
 */
int64_t time_kernel(launch *launch, const chip *chip, int64_t limit) {
    counters counters = {0};
    simulator self = {.chip = chip, .launch = launch, .counters = &counters, .cycle_limit = limit};
    run(&self);
    return counters.cycles;
}
