"""ONNX models as programs. This module loads without the `onnx` package; the others here need it."""
