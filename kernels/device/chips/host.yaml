# This machine's processor, described as a chip: its UB is a core's own cache, and its cores are threads,
# one for each processor that the program may use. It has no DMA and no queues, and nothing is timed,
# so of the other figures only `alignment`, `vector_ops` and `vector_operands` are read.
version: 1
cores: 1
ub_bytes: 524288
alignment: 64
packed_rows: true
copy_axes: 8
copy_rows: 1000000000
nddma_axes: 8
in_queues: 32
out_queues: 32
queue_depth: 1
vector_ops: 256
vector_operands: 32
bf16_ops: []

launch_cycles: 0
copy_startup_cycles: 40
copy_bytes_per_cycle: 16
gm_bytes_per_cycle: 16
burst_bytes: 64
nddma_element_bytes: 32
vector_startup_cycles: 20
vector_bytes: 32
operand_cycles: 1
basic_cycles: 1
divide_cycles: 6
special_cycles: 60
shuffle_cycles: 8
matrix_startup_cycles: 20
matrix_side: 2
