version: 1
variants:
  base:
    suffix: ""
    with: {target: base}
  v35:
    suffix: _v2
    when: {exists: kernels/device/chips/v35.yaml}
    with: {target: v35}
  host: &host
    suite: st:host
    suffix: _host
    with: {target: host, portable: true}
  # For a name that has one graph on `base` and another on `v35`.
  host_v2: {<<: *host, suffix: _v2_host}

values:
  # The inputs of the tests that cannot be observed.
  code: [src, kernels, "tests/*.py", "tests/kernels/*.py", pyproject.toml, constraints.txt]

coverage:
  include: [kernels, src]
  exclude:
    # Text that goes into generated kernels, and is never compiled as it stands.
    - kernels/codegen/ops
    # Jinja runs these as Python, under their own names.
    - src/harness/templates
    # These need PyTorch or JAX, which the tests do not install.
    - kernels/backends/external/arrays
    - kernels/backends/external/targets/jax.py
    - kernels/backends/external/targets/torch*.py
  fail_under: 90
  gate: [ut:all, st:all]

groups:
  ut:codegen: [ut:codegen_core, ut:python]
  ut:framework: [ut:att, ut:optimize, ut:common, ut:codegen]
  ut:all: [ut:framework, ut:autofuse_utils, ut:ascendc_api, ut:harness]
  st:ascendc_api: [st:ascir, st:codegen_core, st:backend, st:tools]
  st:framework: [st:att, st:common, st:optimize, st:python]
  st:codegen: [st:codegen_core, st:e2e, st:python]
  st:all: [st:framework, st:ascendc_api, st:e2e, st:llm, st:host]
