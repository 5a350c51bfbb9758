# The product as a whole: the manual's examples, and what a release promises.
suite: st:python
kind: pytest
cases:
  product:
    paths: [tests/product]
    pass_env: [CC, REQUIRE_PROGRAMS]
    timeout: 1800
