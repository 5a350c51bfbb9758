version: 1
extends: v35
cores: 3
ub_bytes: 8192
nddma_axes: 0
