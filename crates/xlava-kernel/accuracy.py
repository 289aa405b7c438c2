"""Measures the error of each maths function on a device, for the table in docs/accuracy.md. Needs NumPy.

python accuracy.py PATH/TO/xlava [SAMPLES]

The reference is NumPy's long double, which must be wider than f64, as it is on x86-64 and arm64 Linux.
"""

import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any
Functions = dict[str, Callable[..., Array]]


def erf(x: Array) -> Array:
    """By the series whose terms all have one sign."""
    x = np.clip(x, -6.5, 6.5)
    total = term = x
    for n in range(1, 150):
        term = term * 2 * x * x / (2 * n + 1)
        total = total + term
    return total * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


UNARY: Functions = {
    "exponential": np.exp,
    "exponential-minus-one": np.expm1,
    "log": np.log,
    "log-plus-one": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "erf": erf,
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "cbrt": np.cbrt,
}
BINARY: Functions = {"atan2": np.arctan2, "power": np.power, "remainder": np.fmod}

# The plain formulas would cancel or overflow, even in long double.
COMPLEX: Functions = {
    **{name: UNARY[name] for name in UNARY if name != "erf"},
    "cbrt": lambda z: np.exp(np.log(z) / 3),
    "exponential-minus-one": lambda z: np.where(np.abs(z.real) < 1, 2 * np.sinh(z / 2) * np.exp(z / 2), np.exp(z) - 1),
    "log-plus-one": lambda z: np.where(np.abs(z) < 0.5, 2 * np.arctanh(z / (2 + z)), np.log(1 + z)),
    "logistic": lambda z: np.where(np.abs(z.real) < 1000, np.exp(z / 2) / np.cosh(z / 2) / 2, z.real > 0),
    "abs": np.abs,
    "sign": lambda z: z / np.abs(z),
}


def operands(dtype: Any, count: int) -> tuple[Array, Array]:
    """Normal numbers from the whole range, and more where functions are hard or often used."""
    rng, info, n = np.random.default_rng(0), np.finfo(dtype), count // 6

    def spread(low: int, high: int) -> Array:
        return np.ldexp(rng.uniform(1, 1.999999, n), rng.integers(low, high, n)) * rng.choice([-1, 1], n)

    reach = np.log(np.float64(info.max)) * 1.01
    whole_range, near_one = spread(info.minexp, info.maxexp), 1 + spread(-info.nmant, -1)
    right_angles = np.rint(spread(0, 26)) * np.pi / 2
    parts = [whole_range, near_one, right_angles, spread(-12, 4), rng.uniform(-2, 2, n), rng.uniform(-reach, reach, n)]
    x = np.concatenate(parts).astype(dtype)
    # Half of the second operands keep the power in range.
    exponents = np.nan_to_num(rng.uniform(-reach, reach, x.size) / np.log(np.abs(x)), posinf=1, neginf=1)
    return x, np.where(rng.random(x.size) < 0.5, exponents, rng.permutation(x)).astype(dtype)


def complex_operands(dtype: Any, count: int) -> tuple[Array, Array]:
    """Half have parts of about one size, and half have unrelated ones."""
    rng, (x, _) = np.random.default_rng(1), operands(dtype, count)
    im = np.where(rng.random(x.size) < 0.5, x * rng.uniform(-1, 1, x.size).astype(dtype), rng.permutation(x))
    im = np.where(np.abs(im) < np.finfo(dtype).tiny, 0, im)
    z = np.where(rng.random(x.size) < 0.5, x + 1j * im, im + 1j * x)
    return z, rng.permutation(z)


def run(xlava: str, calls: list[str], x: Array, y: Array) -> list[Array]:
    """Each call's results."""
    shape = f"{x.dtype.kind}{x.itemsize * 8}[{x.size}]"
    lines = [f"x = {shape} parameter(0)", f"y = {shape} parameter(1)"]
    lines += [f"r{at} = {call}" for at, call in enumerate(calls)]
    lines.append(f"ROOT all = tuple({', '.join(f'r{at}' for at in range(len(calls)))})")
    with tempfile.TemporaryDirectory() as scratch:
        program, inputs, output = (pathlib.Path(scratch, name) for name in ("sweep.hlo", "in.npz", "out.npz"))
        program.write_text("\n".join(["ENTRY sweep {", *lines, "}"]))
        np.savez(inputs, x, y)
        command = [xlava, "run", str(program), "--inputs", str(inputs), "--output", str(output)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        with np.load(output) as results:
            return [results[f"arr_{at}"] for at in range(len(calls))]


def worst(actual: Array, exact: Array) -> float:
    """The largest error in units in the last place. A result that should be subnormal may be zero."""
    info, nearest = np.finfo(actual.dtype), exact.astype(actual.dtype)
    larger = np.maximum(np.maximum(np.abs(exact.real), np.abs(exact.imag)), info.tiny)
    unit = np.ldexp(np.longdouble(1), np.frexp(larger)[1] - 1 - info.nmant)
    is_special = ((actual == nearest) & np.isinf(actual)) | (np.isnan(actual) & np.isnan(exact))
    if actual.dtype.kind == "c":
        # Which part of an overflow is infinite and which is NaN is left open.
        is_special = ~np.isfinite(actual) & ~np.isfinite(nearest)
    parts = [(actual.real, exact.real), (actual.imag, exact.imag)]
    distances = [np.where((got == 0) & (np.abs(want) < info.tiny), 0, np.abs(got - want)) for got, want in parts]
    errors = np.where(is_special, 0, np.maximum(*distances) / unit)
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


def column(xlava: str, unary: Functions, binary: Functions, x: Array, y: Array) -> list[str]:
    results = run(xlava, [f"{name}(x)" for name in unary] + [f"{name}(x, y)" for name in binary], x, y)
    x, y = (array.astype(np.promote_types(array.dtype, np.longdouble)) for array in (x, y))
    exact = [f(x) for f in unary.values()] + [f(x, y) for f in binary.values()]
    return [f"{worst(*pair):.1f}" for pair in zip(results, exact, strict=True)]


def main() -> None:
    assert np.finfo(np.longdouble).nmant >= 63, "long double is no wider than f64 here"
    np.seterr(all="ignore")
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 600_000
    tables = [("f32 | f64", UNARY, BINARY, operands), ("c64 | c128", COMPLEX, {}, complex_operands)]
    for types, unary, binary, make in tables:
        print(f"| Function | {types} |\n|---|---|---|")
        columns = [column(sys.argv[1], unary, binary, *make(dtype, count)) for dtype in (np.float32, np.float64)]
        for row in zip([*unary, *binary], *columns, strict=True):
            print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
