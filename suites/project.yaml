version: 1
variants:
  base:
    suffix: ""
    with: {target: base}
  v35:
    suffix: _v2
    when: {exists: kernels/device/chips/v35.yaml}
    with: {target: v35}
