# ONNX models: the importer, the backend, and `model:` in a case.
suite: st:python
kind: pytest
cases:
  importer:
    paths: [tests/st/importer]
    inputs: ${{ compiler_files }}
    tools: [cc]
    pass_env: [CC]
    timeout: 1800
