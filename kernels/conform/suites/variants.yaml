# The variants that the linked suites name. Those on the host repeat the others' graphs.
variants:
  base: {suffix: ""}
  v35: {suffix: _v2}
  host: {suite: repeated, suffix: _host}
  host_v2: {suite: repeated, suffix: _v2_host}
