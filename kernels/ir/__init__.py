"""The intermediate representation (IR): the graph that front ends produce and the compiler consumes.

Start at `graph.py` for the data structure, or at `ops.py` to add an op. In the text form, a graph is:

    x: f32[n, 4]
    y = relu(x * 2)
    return y

`x` and `y` are values (named tensors), `2` is a literal, and each application of an op is an instruction.
`n` is a symbol: a size that each run supplies. The "number rules" are the section of docs/kernels/graphs.md
that fixes every op's result, rounding included.

- Types: `dtypes.py` has the element types, and `sizes.py` the symbolic sizes that shapes are made of.
- Building: `builder.py` checks each op against `ops.py`, infers its shape with `shapes.py`, and validates
  its attributes with `attributes.py`. `verify.py` repeats those checks after each optimiser pass.
- Text: `parser.py` reads it, with `expressions.py`, `syntax.py` and `text.py`; `printer.py` writes it;
  `dot.py` draws a graph. `library.graph` has the functions that every graph can call.
- Data: `constants.py` stores the elements of constants, `folding.py` evaluates instructions on them, and
  `binding.py` matches a run's arrays to the graph's inputs.

The harness imports this file, `errors.py` and `text.py` on every run, so these must not import NumPy.
"""
