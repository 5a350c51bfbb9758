# The product as a whole: the manual's examples, and what a release promises.
suite: st:python
kind: pytest
cases:
  product:
    paths: [tests/product]
    # Only one observer can watch a process, and these tests start their own.
    observe: false
    inputs: ["${{ code }}", tests/harness/native.py, docs, "*.md", suites, examples, benchmarks]
    tools: [cc]
    pass_env: [CC, REQUIRE_PROGRAMS]
    timeout: 1800
