"""The largest error of each of the host's f32 polynomials, over every float, against the C library in f64.

usage: accuracy.py [--every N] [EXPRESSION...]
"""

import argparse

import numpy as np

import kernels

EXPRESSIONS = (
    *(f"{name}(x)" for name in "exp exp2 expm1 log log2 log10 log1p sin cos tanh erf sigmoid gelu".split()),  # noqa: SIM905
    "gelu(x, approximate='tanh')",
    "pow(x, 2.5)",
    "pow(0.875, x)",
)
BATCH = 1 << 20


def worst(expression: str, every: int) -> tuple[int, float]:
    """The most floats between a result and the correctly rounded one, and where."""
    wide = expression.replace("(x", "(w").replace("x)", "w)")
    text = f"x: f32[n]\nw = cast(x, f64)\ny = {expression}\nz = cast({wide}, f32)\nreturn y, z"
    executable, found = kernels.compile(text, target="host", fusion="none"), (0, 0.0)
    for start in range(0, 1 << 32, BATCH * every):
        x = np.arange(start, min(start + BATCH * every, 1 << 32), every, np.uint32).view(np.float32)
        y, z = executable.run({"x": x}).values()
        # A wrong sign shows as a huge distance. gelu(-inf) may be -0 or NaN.
        (at,) = np.nonzero(y.view(np.int32) != z.view(np.int32))
        at = at[~(np.isnan(z[at]) & (np.isnan(y[at]) | ("gelu" in expression) & (x[at] == -np.inf)))]
        distance = np.abs(y[at].view(np.int32).astype(np.int64) - z[at].view(np.int32))
        if at.size:
            found = max(found, (int(distance.max()), float(x[at[distance.argmax()]])))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expressions", nargs="*", default=EXPRESSIONS)
    parser.add_argument("--every", type=int, default=1, help="try only every Nth float")
    options = parser.parse_args()
    print("| Function | Most ulps | At |\n|---|---|---|")
    for expression in options.expressions:
        ulps, x = worst(expression, options.every)
        print(f"| `{expression}` | {ulps} | {x:.9g} |", flush=True)


if __name__ == "__main__":
    main()
