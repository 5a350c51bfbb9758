# ONNX models: the importer, the backend, and `model:` in a case.
suite: st:python
kind: pytest
cases:
  importer:
    paths: [tests/kernels/frontend]
    pass_env: [CC]
    timeout: 1800
