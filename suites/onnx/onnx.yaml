# ONNX's own tests, from the installed package.
params:
  # The chips run one in this many of the node tests. `doit onnx --onnx_sample=1` runs them all.
  onnx_sample: {default: "24"}

suite: onnx
kind: pytest
defaults:
  pass_env: [CC]
  # Nearly all the time goes to the C compiler, so the cases share their kernels and keep them.
  env: {KERNELS_CACHE_DIR: build/harness/kernels/onnx}
  timeout: 1800
cases:
  host:
    matrix: {part: [0, 1, 2, 3]}
    paths: [suites/onnx/test_nodes.py]
    args: [--target=host, "--part=${{ part }}", --parts=4]
  chip:
    matrix: {target: [base, v35]}
    paths: [suites/onnx/test_nodes.py]
    args: ["--target=${{ target }}", "--parts=${{ onnx_sample }}"]
  resnet50:
    paths: [suites/onnx/test_resnet.py]
