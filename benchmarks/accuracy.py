"""The largest error of each of the host's vectorised functions, in ulps.

usage: accuracy.py [--every N] [--samples N] [NAME...]     It needs mpmath.

f64 is compared with mpmath on samples of every size. f32 is compared, on every float, with the same function
in f64, or for `lgamma` and `digamma` with the scalar code that f64 still uses.
"""

import argparse
from collections.abc import Callable

import mpmath
import numpy as np

import kernels

_SAME_NAME = "exp expm1 log log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
EXACT: dict[str, Callable[[mpmath.mpf], mpmath.mpf] | None] = {
    **{f"{name}(x)": getattr(mpmath, name) for name in _SAME_NAME.split()},
    "exp2(x)": lambda x: 2**x,
    "log2(x)": lambda x: mpmath.log(x, 2),
    "sigmoid(x)": lambda x: 1 / (1 + mpmath.exp(-x)),
    "gelu(x)": lambda x: x * mpmath.ncdf(x),
    "erfcx(x)": lambda x: mpmath.erfc(x) * mpmath.exp(x * x),
    "pow(x, 2.5)": lambda x: x**2.5,
    "pow(0.875, x)": lambda x: 0.875**x,
    "pow(x, 1500.25)": lambda x: x**1500.25,
    "atan2(x, -3.0)": lambda x: mpmath.atan2(x, -3),
    "hypot(x, 3.0)": lambda x: mpmath.hypot(x, 3),
    "gelu(x, approximate='tanh')": None,
    "lgamma(x)": None,
    "digamma(x)": None,
}
BATCH = 1 << 20
# Beyond this, these functions are constant or out of range, and mpmath is slow.
_TAME, _STEEP = 2000, ("exp", "erf", "gelu", "sig", "sinh", "cosh", "tanh", "pow(0")


def worst_f32(expression: str, every: int) -> tuple[int, float]:
    """The most floats between a result and the correctly rounded one, and where."""
    wide = expression.replace("(x", "(w").replace(" x)", " w)")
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


def worst_f64(expression: str, samples: int) -> tuple[float, float]:
    """The largest distance from the exact result, in units of the last place, and where."""
    random, exact, share = np.random.default_rng(0), EXACT[expression], samples // 6
    x = np.concatenate(
        [
            random.integers(1, 0x7FF << 52, share).view(np.float64) * random.choice([-1, 1], share),
            1 + random.standard_normal(share) * 2.0 ** random.integers(-50, 0, share),
            *(random.uniform(-limit, limit, share) for limit in (1, 3, 30, 800)),
        ]
    )
    x = x[np.abs(x) < _TAME] if expression.startswith(_STEEP) else x
    y = kernels.compile(f"x: f64[n]\ny = {expression}\nreturn y", target="host").run({"x": x})["y"]
    found = (0.0, 0.0)
    for given, result in zip(x.tolist(), y.tolist(), strict=True):
        wanted = exact(mpmath.mpf(given))
        rounded = np.nan if isinstance(wanted, mpmath.mpc) else float(wanted)
        if np.isfinite(rounded) and np.isfinite(result):
            found = max(found, (float(abs(result - wanted) / np.spacing(abs(rounded))), given))
        elif not np.array_equal(result, rounded, equal_nan=True):
            return np.inf, given
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="only the functions that start with these")
    parser.add_argument("--every", type=int, default=1, help="try only every Nth float")
    parser.add_argument("--samples", type=int, default=60_000, help="how many doubles to try")
    options = parser.parse_args()
    mpmath.mp.prec = 100
    print("| Function | f32 | At | f64 | At |\n|---|---|---|---|---|")
    for expression in (each for each in EXACT if each.startswith(tuple(options.names))):
        single = "{} | {:.9g}".format(*worst_f32(expression, options.every))
        double = (
            "{:.2f} | {:.17g}".format(*worst_f64(expression, options.samples)) if EXACT[expression] else " | "
        )
        print(f"| `{expression}` | {single} | {double} |", flush=True)


if __name__ == "__main__":
    main()
