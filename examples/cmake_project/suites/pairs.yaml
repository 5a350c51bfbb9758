suite: st:pairs
kind: gtest
defaults:
  matrix: {stage: [codegen, e2e]}
  sequence: stage
  binary: ${{ builds.native.dir }}/pairs/${{ name }}_${{ stage }}${{ suffix }}
  needs: ["native:${{ name }}_${{ stage }}${{ suffix }}"]
cases:
  add_abs: {variants: [base, v35]}
  add_neg:
  add_relu:
  add_square:
  sub_abs:
  sub_neg:
  sub_relu:
  sub_square:
  mul_abs:
  mul_neg:
  mul_relu: {variants: [base, v35]}
  mul_square:
  max_abs:
  max_neg: {variants: [base, v35]}
  max_relu:
  max_square:
  min_abs:
  min_neg:
  min_relu:
  min_square:
