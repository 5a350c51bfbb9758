# Bit operations, shifts and signs on 8-bit integers.
suite: st:backend
kind: kernel
defaults:
  variants: [v35, host]
  expect: {kernels: 1}
cases:
  load_bitwise_and_store_test_e2e:
    graph: |
      a: u8[n, m, k]
      b: u8[n, m, k]
      y = a & b
      return y
    sizes: &B3
      - {n: 2, m: 2, k: 2}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  load_bitwise_or_store_test_e2e:
    graph: |
      a: u8[n, m, k]
      b: u8[n, m, k]
      y = a | b
      return y
    sizes: *B3

  load_bitwise_xor_store_test_e2e:
    graph: |
      a: u8[n, m, k]
      b: u8[n, m, k]
      y = a ^ b
      return y
    sizes: *B3

  load_bitwise_not_store_test_e2e:
    graph: |
      x: u8[n, m, k]
      y = ~x
      return y
    sizes:
      - n: 2
        m: 2
        k: 2
        data: {x: {values: [0, 1, 2, 85, 127, 128, 254, 255]}}
        expect: {values: {y: [255, 254, 253, 170, 128, 127, 1, 0]}}
      - {n: 32, m: 16, k: 18}
      - {n: 32, m: 512, k: 15, expect: {stats: {cores_used: {min: 2}}}}

  load_lshift_store_test_e2e:
    graph: |
      a: i8[n, m, k]
      b: i8[n, m, k]
      y = a << b
      return y
    sizes: *B3

  rshift_uint8_test_e2e:
    graph: |
      a: u8[n, m, k]
      b: i8[n, m, k]
      y = a >> b
      return y
    sizes: &blocks
      - {n: 2, m: 8, k: 8}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  # The larger run holds every byte; those past 127 must not be taken as negative.
  abs_uint8_test_e2e:
    graph: |
      x: u8[n, m]
      y = abs(x)
      return y
    sizes:
      - {n: 2, m: 16}
      - {n: 211, m: 173, expect: {stats: {cores_used: {min: 2}}}}

  relu_uint8_test_e2e:
    graph: |
      x: u8[n, m, k]
      y = relu(x)
      return y
    sizes:
      - {n: 32, m: 16, k: 16}
      - {n: 37, m: 31, k: 33, expect: {stats: {cores_used: {min: 2}}}}

  sign_uint8_test_e2e:
    graph: |
      x: u8[n, m, k]
      y = sign(x)
      return y
    sizes: *blocks
