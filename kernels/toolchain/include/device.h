/* The instruction set that a simulated chip's kernels are written in.
 *
 * A kernel exports `void kernel(device *, const void *tiling)`, which is called once for each core of each
 * phase. It copies tiles between GM (global memory) and UB (the core's unified buffer), and computes only on
 * UB. Offsets and strides count elements. Axes are listed outermost first.
 */
#ifndef KERNELS_DEVICE_H
#define KERNELS_DEVICE_H

#include "sizes.h"

/* Upper bounds for every chip. A chip's own figures may be lower. */
enum { MOST_COPY_AXES = 8, MOST_COMPUTE_AXES = 3, MOST_OPERANDS = 32, MOST_QUEUES = 32, MOST_DEPTH = 2 };

/* Handles, which are valid until the core finishes. */
typedef int32_t buffer;
typedef int32_t queue;

typedef enum { PIPE_LOAD, PIPE_VECTOR, PIPE_MATRIX, PIPE_STORE, PIPE_COUNT } pipe_kind;

/* The load and matrix pipes fill incoming queues, and the vector pipe outgoing ones. */
typedef enum { QUEUE_IN, QUEUE_OUT } direction;

/* One axis of a copy, with its strides in GM, in the tile and among the indices. */
typedef struct {
    int64_t count, gm_stride, ub_stride, index_stride;
} copy_axis;

/* Padding: step i of `axis` is read only if 0 <= start + i * step < limit. The other steps get the fill. */
typedef struct {
    int64_t axis, start, step, limit;
} bound;

/* A gather or a scatter: each row moves in GM by `stride` times an index from UB, in -limit..limit-1. */
typedef struct {
    buffer indices;
    int32_t width, is_signed;
    int64_t offset, limit, stride;
} lookup;

/* Computes one row of an instruction, along its last axis. `at` and `step` hold the address and the stride of
 * each operand: those that are read, then those that are written.
 */
typedef void flat_loop(int64_t count, void *const at[], const int64_t step[]);

/* A load or a store. Without NDDMA the last axis is a contiguous run, the one before it counts rows, and any
 * others need loop mode. With NDDMA, which only loads can use, GM may have any strides. Rows are taken in
 * order. With `combine`, a store calls that on each row of the tile and of GM, as an atomic add would.
 */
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
    const lookup *indexed;
    flat_loop *combine;
} copy;

/* Stands in for a buffer: the operand's value is its own offset, as an int64_t. */
enum { COUNTER = -1 };

/* Where a vector or matrix instruction reads or writes a tile. */
typedef struct {
    buffer ub;
    int64_t offset, strides[MOST_COMPUTE_AXES];
} operand;

/* Describes a vector or matrix instruction: its arithmetic, and what the simulator checks and times it by.
 *
 * A function that `accumulates` also reads its result. One that `shuffles` does no arithmetic, and may use
 * any address and stride. For any other, each row is aligned, and has a stride of one or zero. One that `sorts`
 * goes over a row once for each halving of its length.
 */
typedef struct {
    const char *name;
    flat_loop *loop;
    pipe_kind pipe;
    int32_t reads, writes, accumulates, shuffles, sorts;
    int32_t basic_ops, divide_ops, special_ops;
    const char *bf16_ops; /* those that it does in bf16, with spaces between */
    uint8_t widths[MOST_OPERANDS];
} function;

/* What a kernel is given: which core and phase it is running as, and the instructions. */
typedef struct device device;
struct device {
    int64_t core, cores, phase;

    /* Reserve UB, from the bottom up, until the core finishes. Only the vector pipe may use scratch. */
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
