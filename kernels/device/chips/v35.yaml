# The next generation: loop mode, NDDMA, vector functions and bf16 arithmetic.
version: 1
cores: 64
ub_bytes: 253952
alignment: 32
packed_rows: true
copy_axes: 4
copy_rows: 4095
nddma_axes: 5
in_queues: 14
out_queues: 14
queue_depth: 2
vector_ops: 30
vector_operands: 8
bf16_ops: [abs, neg, relu, copy, add, sub, mul, fma, maximum, minimum, where, eq, ne, lt, le, gt, ge]

launch_cycles: 10
copy_startup_cycles: 80
copy_bytes_per_cycle: 48
gm_bytes_per_cycle: 2048
burst_bytes: 64
nddma_element_bytes: 8
vector_startup_cycles: 16
vector_bytes: 256
operand_cycles: 1
basic_cycles: 1
divide_cycles: 4
special_cycles: 10
shuffle_cycles: 8
matrix_startup_cycles: 32
matrix_side: 16
