/* Defines the simulator's state, and declares what its files call in one another.
 *
 * `../launcher.py` mirrors `chip`, `form` and `counters`.
 */
#ifndef KERNELS_SIMULATOR_H
#define KERNELS_SIMULATOR_H

#include "launch.h"

#include <inttypes.h>
#include <setjmp.h>

/* The figures of a chip's file; docs/compiler/chips.md says what each means. */
typedef struct {
    const char *name, *bf16_ops;
    int64_t cores, ub_bytes, alignment, packed_rows, copy_axes, copy_rows, nddma_axes;
    int64_t in_queues, out_queues, queue_depth, vector_ops, vector_operands;
    int64_t launch_cycles, copy_startup_cycles, copy_bytes_per_cycle, gm_bytes_per_cycle, burst_bytes;
    int64_t nddma_element_bytes, vector_startup_cycles, vector_bytes, operand_cycles, basic_cycles;
    int64_t divide_cycles, special_cycles, shuffle_cycles, matrix_startup_cycles, matrix_side;
} chip;

/* The features of a chip whose use is counted, for a case's `expect.uses`. */
typedef enum {
    FORM_NDDMA,
    FORM_LOOP_MODE,
    FORM_VECTOR_FUNCTION,
    FORM_MATRIX,
    FORM_GATHER,
    FORM_PADDING,
    FORM_SHUFFLE,
    FORM_UB_SCALAR,
    FORM_INLINE_BROADCAST,
    FORM_DOUBLE_BUFFER,
    FORM_ROW_LOOP,
    FORM_PACKED_ROWS,
    FORM_IN_PLACE,
    FORM_COUNT
} form;

typedef struct {
    int64_t cycles, gm_read_bytes, gm_write_bytes, ub_peak_bytes, cores_used, instructions;
    int64_t forms[FORM_COUNT];
} counters;

/* Called for each instruction, with the cycles at which it starts and ends. */
typedef void tracer(int64_t core, int64_t pipe, const char *name, int64_t start, int64_t end);

/* A queue's buffer goes from FREE through acquire, push and pop to DRAINING, and release frees it again. */
typedef enum { SCRATCH, FREE, FILLING, QUEUED, DRAINING } buffer_state;

typedef struct {
    int64_t address, bytes;
    buffer_state state;
    direction direction;
    int filler; /* the pipe that has written it since it was acquired, or -1 */
    /* The cycles at which its last write and its last read end. */
    int64_t written_at, read_until;
} ub_buffer;

/* A queue. Its buffers have consecutive handles from `first`, and are used in turn. */
typedef struct {
    buffer first;
    direction direction;
    int64_t depth, acquired, pushed, popped;
} ub_queue;

/* Shadow memory for a tensor that may be written, with a tag for each element: see gm.c. `readers` is
 * allocated on the first read.
 */
typedef struct {
    uint16_t *writers, *readers;
} gm_tags;

/* The state of one launch. `device` comes first, so that an instruction can cast its argument back to this.
 * Without `moves_data`, instructions are only timed.
 */
typedef struct {
    device device;
    const chip *chip;
    launch *launch;
    counters *counters;
    tracer *trace;
    int moves_data;
    int64_t cycle_limit;
    jmp_buf stop;
    gm_tags *tags;

    /* The core that is running. A byte of `known` is 1 where that byte of `ub` holds a real value. */
    uint8_t *ub, *known;
    int64_t used, buffer_count, buffer_room, queue_count, instruction;
    ub_buffer *buffers;
    ub_queue queues[2 * MOST_QUEUES];
    const char *doing, *subject; /* the instruction, and the tensor if it is a copy */
    int64_t clocks[PIPE_COUNT];
} simulator;

/* launch.c */
_Noreturn void fault(simulator *, const char *format, ...) __attribute__((format(printf, 2, 3)));
void *allocate(simulator *, int64_t count, int64_t size);
void begin_instruction(simulator *, const char *name);
void occupy_pipe(simulator *, pipe_kind, int64_t ready, int64_t cycles);

/* ub.c */
void connect_ub(device *);
void check_queues_drained(simulator *);
ub_buffer *use_buffer(simulator *, buffer, pipe_kind, int writes);
void check_span(simulator *, buffer, int64_t low, int64_t high, int64_t width);
void check_aligned(simulator *, buffer, int64_t bytes, const char *what);

/* gm.c */
void open_tensors(simulator *);
void note_read(simulator *, int tensor, int64_t start, int64_t count, int64_t stride, uint8_t *known);
void note_write(simulator *, int tensor, int64_t start, int64_t count, const uint8_t *known);
void check_written(simulator *, int tensor, int64_t start, int64_t count);
void pass_barrier(simulator *);
void check_outputs_written(simulator *);

/* copy.c and compute.c */
void simulate_load(device *, const copy *);
void simulate_store(device *, const copy *);
void simulate_compute(device *, const function *, int32_t rank, const int64_t *counts, const operand *);

#endif
