/* The instruction set that a simulated chip's kernels are written in.
 *
 * A kernel exports `void kernel(device *, const void *tiling)`, which is called once for each core of each
 * phase. Offsets and strides count elements. Axes are listed outermost first.
 */
#ifndef KERNELS_DEVICE_H
#define KERNELS_DEVICE_H

#include "sizes.h"

enum { MOST_COPY_AXES = 8, MOST_COMPUTE_AXES = 3, MOST_OPERANDS = 32, MOST_QUEUES = 32, MOST_DEPTH = 2 };

typedef int32_t buffer;
typedef int32_t queue;

typedef enum { PIPE_LOAD, PIPE_VECTOR, PIPE_MATRIX, PIPE_STORE, PIPE_COUNT } pipe_kind;

/* The load and matrix pipes fill incoming queues, and the vector pipe outgoing ones. */
typedef enum { QUEUE_IN, QUEUE_OUT } direction;

typedef struct {
    int64_t count, gm_stride, ub_stride, index_stride;
} copy_axis;

/* Step i of `axis` is read only if 0 <= start + i * step < limit. The rest of the tile gets the fill. */
typedef struct {
    int64_t axis, start, step, limit;
} bound;

/* Each row moves in GM by `stride` times an index from UB, which must lie in -limit..limit-1. */
typedef struct {
    buffer indices;
    int32_t width, is_signed;
    int64_t offset, limit, stride;
} lookup;

/* Without NDDMA the last axis is a contiguous run, the one before it rows, and any others loop mode. */
typedef struct {
    int32_t tensor;
    int64_t gm_offset;
    buffer ub;
    int64_t ub_offset;
    int32_t rank;
    const copy_axis *axes;
    int32_t nddma, bound_count;
    const bound *bounds;
    uint64_t fill;
    const lookup *gather;
} copy;

/* In place of a buffer: the operand is its own offset, as an int64_t. */
enum { COUNTER = -1 };

typedef struct {
    buffer ub;
    int64_t offset, strides[MOST_COMPUTE_AXES];
} operand;

/* Works along the last axis. `at` and `step` hold the operands that are read, then those that are written. */
typedef void flat_loop(int64_t count, void *const at[], const int64_t step[]);

/* A function that `accumulates` also reads its result. One that `shuffles` does no arithmetic, and may use
 * any address and step; for the others a run is aligned, and steps by one or stays still.
 */
typedef struct {
    const char *name;
    flat_loop *loop;
    pipe_kind pipe;
    int32_t reads, writes, accumulates, shuffles;
    int32_t basic_ops, divide_ops, special_ops;
    const char *bf16_ops; /* those that it does in bf16, with spaces between */
    uint8_t widths[MOST_OPERANDS];
} function;

typedef struct device device;
struct device {
    int64_t core, cores, phase;

    /* UB is handed out from the bottom up, and comes back when the core finishes. Scratch is the vector pipe's. */
    buffer (*scratch)(device *, int64_t bytes);
    queue (*queue)(device *, direction, int64_t depth, int64_t bytes);

    /* One pipe fills a buffer between acquire and push. Any may read it between pop and release. */
    buffer (*acquire)(device *, queue);
    void (*push)(device *, queue);
    buffer (*pop)(device *, queue);
    void (*release)(device *, buffer);

    void (*load)(device *, const copy *);
    void (*store)(device *, const copy *);
    void (*compute)(device *, const function *, int32_t rank, const int64_t *counts, const operand *);
};

#endif
