# The names that the manual shows. test_promises.py holds the product to them.
# One may go or change only where users gain, and then CHANGELOG.md gives the upgrade step.

exports:
  harness: >
    TEXT_SCHEMA Build Case Context InnerTest Item Kind Outcome Requirements Runner RunnerError Signalled Stage
    Verdict check_text golden_files
  kernels: >
    Builder DeviceFault GraphError KernelsError Session Target UnsupportedError compile load_onnx load_paddle
    onnx_backend optimize parse record reference target to_onnx verify
  kernels.record: Case Criterion RecordError Recording RecordingWarning Tensor case load recording

# A `=` marks an argument that may be left out. A name with a `:` is reached through an exported one.
calls:
  - kernels.Builder(name=)
  - kernels.Builder.input(name, dtype, shape=)
  - kernels.Builder.constant(array, name=)
  - kernels.Builder.variable(name, dtype, shape=, memory=)
  - kernels.Builder.assign(variable, value)
  - kernels.Builder.build(outputs=)
  - kernels.Session()
  - kernels.Session.close()
  - kernels.compile(graph, target=, fusion=, session=)
  - kernels.load_onnx(model, shapes=, values=)
  - kernels.load_paddle(path, shapes=)
  - kernels.optimize(program, fetch=, target=, fusion=)
  - kernels.parse(text, folder=)
  - kernels.reference(graph, inputs)
  - kernels.verify(function, graph, sizes=, numerics=, data=, seed=)
  - kernels.to_onnx(program)
  - kernels.target(name, figures=)
  - kernels:onnx_backend.prepare(model, device=, target=, fusion=, options=)
  - kernels:onnx_backend.run_model(model, inputs, device=, options=)
  - kernels:onnx_backend.run_node(node, inputs, device=, outputs_info=, opset_version=, options=)
  - kernels:onnx_backend.supports_device(device)
  - kernels.runtime.executable:Executable.run(inputs=, out=, trace=)
  - kernels.runtime.executable:Executable.execute()
  - kernels.record.case(op_name)
  - kernels.record.load(path, strict=)
  - kernels.record.recording(mode=, dir=, others=)
  - kernels.record.Case.input(name, array, matters=)
  - kernels.record.Case.output(name, array)
  - kernels.record.Case.param(name=, value=, params=)
  - kernels.record.Case.criterion(name, threshold=, threshold_imag=)
  - kernels.record.Recording.criteria(output=)
  - harness.Build(name, run, inputs=, outputs=, tools=, env=, pass_env=, timeout=, observe=)
  - harness.InnerTest(name, status)
  - harness.Outcome(passed, message=, reused=, tests=, attachments=, discovered=, broken=, explained=, skipped=)
  - harness.Item(name, definition=, aliases=, needs=, command=, cwd=, env=)
  - harness.Verdict(name, status, output=, broken=, discovered=)
  - harness.Runner.list_tests(case, context)
  - harness.Runner.run_test(case, context, test)
  - harness.Runner.run_tests(case, context, tests)
  - harness.Runner.may_hold(case, path, root)
  - harness.Requirements(files=, tools=, pass_env=, code=, packages=, builds=, optional_tools=, needs_inputs=,
    lacking=, finds_its_programs=, exclusive=, observe=, modules=)
  - harness.Stage(value, files, digests, cached)
  - harness.check_text(text, expected, label, root, update, tmpdir=)
  - harness.golden_files(expected)
  - harness.Case.locate(path, line=)
  - harness.Context.note_activity(text)
  - harness.Context.stage(name, key, produce, verdict=)
  - harness.Context.execute(arguments, capture=, quiet=, env=)

members:
  value: name dtype shape
  program: inputs instructions outputs save
  instruction: op operands attributes result
  optimised graph: groups to_dot
  group: members inputs outputs
  executable: run execute scope kernels stats memory session
  kernel: name source
  recording: op_name params inputs outputs criteria
  recorded tensor: id shape strides data

counters: cycles gm_read_bytes gm_write_bytes ub_peak_bytes cores_used instructions
ops: >
  abs copy neg sign floor ceil round trunc relu relu6 reciprocal sqrt rsqrt exp exp2 expm1 log log2 log10
  log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf sigmoid erfc erfcx lgamma digamma
  leaky_relu gelu add mul maximum minimum sub div floor_div remainder fmod pow hypot copysign atan2 axpy fma
  clip where eq ne lt le gt ge isnan isinf isfinite signbit logical_and logical_or logical_xor logical_not
  bitwise_and bitwise_or bitwise_xor bitwise_not shift_left shift_right cast sum prod mean max min argmax
  argmin any all segment_sum arange broadcast reshape as_shape transpose slice concat pad gather matmul conv2d
  conv3d max_pool2d max_pool3d avg_pool2d avg_pool3d softmax layer_norm bitcast cumsum cumprod sort argsort
  top_values top_indices take_along_axis scatter resize conv_transpose2d conv_transpose3d
statuses: passed flaky xfailed skipped failed crashed timeout xpassed blocked not_run
result fields: id status cached reason seconds message log tests

flags:
  harness: -u --ut -s --st -m --module -j -c --cov -v --ascend_install_path --ascend_3rd_lib_path
  harness run: >
    --tag --variant --failed -c --cov --shard -j --repeat --cache --cache-size --cluster --force -x --no-skips
    --build-only --update -v -n --process -a --always-execute --continue --target --cov-diff
  harness list: --tag --variant --failed -c --cov --shard --target
  harness why: --tag --variant --failed -c --cov --shard --target
  harness history: --tag --variant --failed -c --cov --shard --target
  harness exec: --variant --target
  harness watch: >
    --tag --variant --failed -c --cov --shard -j --repeat --cache --cache-size --cluster --force -x --no-skips
    --build-only --update -v -n --process -a --always-execute --continue --target --cov-diff
  harness merge: ""
  harness lint: ""
  harness schema: ""
  harness init: ""
  harness clean: ""
  kernels: ""
  kernels run: --target --fusion --tiling --size --trace --sizes --numerics --seed
  kernels show: --target --fusion --tiling --size --stage --sizes
  kernels draw: -o --target --fusion --tiling --size --output --sizes
  kernels shrink: --target --fusion --tiling --size --sizes --numerics --seed
  kernels fuzz: --seed --seconds --count --target --ops --dtypes --numerics --keep-going
  kernels conform: --target --known-faults --dir --numerics
  kernels export: -o --output
  kernels replay: --target --to-yaml

kinds: command pytest gtest ctest lit meson kernel replay
keys:
  file: >
    builds builds.*.cache builds.*.ignore builds.*.observe builds.*.matrix builds.*.matrix.*.glob
    builds.*.matrix.*.exclude builds.*.meson builds.*.meson.args
    builds.*.meson.build builds.*.meson.options builds.*.meson.source builds.*.meson.targets
    builds.*.cmake builds.*.cmake.build builds.*.cmake.defines builds.*.cmake.generator
    builds.*.cmake.source builds.*.cmake.targets builds.*.cwd builds.*.env builds.*.env.*.prepend
    builds.*.inputs builds.*.needs builds.*.outputs builds.*.pass_env builds.*.run builds.*.timeout
    builds.*.tools builds.*.when builds.*.when.exists cases coverage coverage.exclude coverage.fail_under
    coverage.diff coverage.diff.fail_under
    coverage.gate coverage.include defaults env env.*.prepend groups kind params params.*.default params.*.env
    params.*.path resources suite values variants variants.*.suffix variants.*.suite variants.*.when
    variants.*.when.exists variants.*.with version known_faults
  any case: >
    cwd env env.*.prepend inputs kind matrix needs outputs pass_env retries sequence skip tags timeout tools
    uses variants when when.exists xfail cache ignore observe matrix.*.glob matrix.*.exclude
  command: >
    expect expect.exit expect.stderr expect.stderr.contains expect.stderr.excludes expect.stderr.golden
    expect.stderr.in_order expect.stderr.matches expect.stdout expect.stdout.contains expect.stdout.excludes
    expect.stdout.golden expect.stdout.in_order expect.stdout.matches run expect.files expect.files.*.contains
    expect.files.*.excludes expect.files.*.golden expect.files.*.in_order expect.files.*.matches incremental
    skip_exit wrapper
  pytest: args paths wrapper
  gtest: args binary filter isolate wrapper
  ctest: args dir filter labels wrapper
  lit: args paths program wrapper
  meson: args dir wrapper
  kernel: >
    data data.*.choice data.*.file data.*.normal data.*.uniform data.*.values expect expect.avoids
    expect.error expect.groups expect.groups.inputs expect.groups.members expect.groups.outputs expect.kernels
    expect.source expect.source.contains expect.source.excludes expect.source.golden expect.source.in_order
    expect.source.matches expect.stats expect.stats.cores_used expect.stats.cores_used.max
    expect.stats.cores_used.min expect.stats.cycles expect.stats.cycles.max expect.stats.cycles.min
    expect.stats.gm_read_bytes expect.stats.gm_read_bytes.max expect.stats.gm_read_bytes.min
    expect.stats.gm_write_bytes expect.stats.gm_write_bytes.max expect.stats.gm_write_bytes.min
    expect.stats.instructions expect.stats.instructions.max expect.stats.instructions.min
    expect.stats.ub_peak_bytes expect.stats.ub_peak_bytes.max expect.stats.ub_peak_bytes.min expect.uses
    expect.values fusion graph model portable schedule schedule.cores schedule.loops schedule.merge
    schedule.packed schedule.share schedule.tile schedule.ub sizes sizes.data sizes.data.*.choice
    sizes.data.*.file sizes.data.*.normal sizes.data.*.uniform sizes.data.*.values sizes.expect
    sizes.expect.avoids sizes.expect.error sizes.expect.groups sizes.expect.groups.inputs
    sizes.expect.groups.members sizes.expect.groups.outputs sizes.expect.kernels sizes.expect.source
    sizes.expect.source.contains sizes.expect.source.excludes sizes.expect.source.golden
    sizes.expect.source.in_order sizes.expect.source.matches sizes.expect.stats sizes.expect.stats.cores_used
    sizes.expect.stats.cores_used.max sizes.expect.stats.cores_used.min sizes.expect.stats.cycles
    sizes.expect.stats.cycles.max sizes.expect.stats.cycles.min sizes.expect.stats.gm_read_bytes
    sizes.expect.stats.gm_read_bytes.max sizes.expect.stats.gm_read_bytes.min
    sizes.expect.stats.gm_write_bytes sizes.expect.stats.gm_write_bytes.max
    sizes.expect.stats.gm_write_bytes.min sizes.expect.stats.instructions sizes.expect.stats.instructions.max
    sizes.expect.stats.instructions.min sizes.expect.stats.ub_peak_bytes sizes.expect.stats.ub_peak_bytes.max
    sizes.expect.stats.ub_peak_bytes.min sizes.expect.uses sizes.expect.values sizes.tiling
    sizes.tiling.buffers sizes.tiling.cores sizes.tiling.form sizes.tiling.shares sizes.tiling.tile strides
    target target.bf16_ops target.chip target.packed_rows tiling tiling.buffers tiling.cores tiling.form
    tiling.shares tiling.tile tolerance tolerance.atol tolerance.diff1 tolerance.diff2 tolerance.diff3
    tolerance.diff3_2 tolerance.diff4 tolerance.rtol tolerance.ulp
    seed data.*.unique data.*.sorted sizes.data.*.unique sizes.data.*.sorted numerics
    numerics.flush_subnormals numerics.either_zero numerics.finite_only numerics.ignore_nan numerics.any_tie
    numerics.undefined_casts numerics.undefined_shifts numerics.division_by_zero numerics.base numerics.ulps
    numerics.undefined_overflow implementation implementation.c implementation.library implementation.function
    implementation.args implementation.flags implementation.align implementation.python implementation.arrays
    implementation.device implementation.run
  replay: files portable target
