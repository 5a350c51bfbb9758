suite: ut:python
kind: pytest
cases:
  pytest:
