version: 1
params:
  word: {default: "010", env: SAMPLE_WORD}
values:
  formats: [csv, json]
env: {GREETING: ON}
variants:
  plain: {suffix: ""}
  absent: {suffix: _v2, when: {exists: no/such/file}}
resources: {board: 1}
builds:
  tool:
    run: echo made > build/made
    inputs: []
    outputs: [build/made]
groups:
  st:all: [st:sample]

suite: st:sample
kind: command
defaults: {timeout: 60, inputs: []}
cases:
  echo:
    matrix: {format: "${{ formats }}"}
    sequence: format
    needs: [tool]
    uses: [board]
    run: echo ${{ word }} $GREETING $(cat build/made)
    expect: {stdout: {contains: [010 ON made]}}
  optional: {run: ["true"], variants: [plain, absent], tags: [quick], retries: 1}
  known: {run: "false", xfail: it is meant to}
  broken: {run: echo oh no; exit 3}
  square:
    kind: kernel
    target: chips/small.yaml
    graph: |
      x: i32[n]
      y = x * x
      return y
    sizes: [{n: 3}]
    data: {x: {values: [1, -2, 3]}}
    expect: {kernels: 1, values: {y: [1, 4, 9]}}
  replay: {kind: replay, files: [recorded/*.prototxt]}
