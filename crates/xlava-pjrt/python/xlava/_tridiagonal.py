"""Tridiagonal systems by elimination with partial pivoting, as on the CPU.

JAX's rule for other platforms does not pivot, so it fails on a small diagonal.
"""

import jax
import jax.numpy as jnp

# The coefficients of three consecutive unknowns, and the right-hand sides.
Row = tuple[jax.Array, jax.Array, jax.Array, jax.Array]


def solve(lower: jax.Array, diagonal: jax.Array, upper: jax.Array, b: jax.Array) -> jax.Array:
    if b.size == 0:
        return b
    # The last of the upper diagonal lies outside the matrix, as does the first of the lower.
    upper = upper.at[..., -1].set(0)
    lower, diagonal, upper, b = (
        jnp.moveaxis(part, -2, 0) for part in (lower[..., None], diagonal[..., None], upper[..., None], b)
    )
    first = (diagonal[0], upper[0], jnp.zeros_like(upper[0]), b[0])
    last, pivots = jax.lax.scan(_eliminate, first, (lower[1:], diagonal[1:], upper[1:], b[1:]))

    x_last = last[3] / last[0]
    _, x = jax.lax.scan(_substitute, (x_last, jnp.zeros_like(x_last)), pivots, reverse=True)
    return jnp.moveaxis(jnp.concatenate([x, x_last[None]]), 0, -2)


def _eliminate(current: Row, below: Row) -> tuple[Row, Row]:
    """Gives the row that goes on, without its first unknown, and the pivot's row."""
    swap = jnp.abs(below[0]) > jnp.abs(current[0])
    pivot, other = _choose(swap, below, current), _choose(swap, current, below)
    factor = other[0] / pivot[0]
    second, third, right = (other[at] - factor * pivot[at] for at in (1, 2, 3))
    return (second, third, jnp.zeros_like(third), right), pivot


def _choose(condition: jax.Array, on_true: Row, on_false: Row) -> Row:
    first, second, third, right = (jnp.where(condition, a, b) for a, b in zip(on_true, on_false, strict=True))
    return first, second, third, right


def _substitute(later: tuple[jax.Array, jax.Array], row: Row) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
    x = (row[3] - row[1] * later[0] - row[2] * later[1]) / row[0]
    return (x, later[0]), x
