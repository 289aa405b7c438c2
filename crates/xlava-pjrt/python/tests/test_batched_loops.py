"""A `while` under `vmap`, against the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def collatz(n):
    def step(state):
        n, steps = state
        return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def gcd(a, b):
    return lax.while_loop(lambda pair: pair[1] != 0, lambda pair: (pair[1], pair[0] % pair[1]), (a, b))[0]


def draw_until_small(seed):
    def draw(state):
        key, other = jax.random.split(state[0])
        return key, jax.random.bits(other, (2,)) >> 24

    start = jax.random.key(seed), jnp.full(2, 255, jnp.uint32)
    return lax.while_loop(lambda state: state[1].sum() > 60, draw, start)[1]


def follow_links(start):
    """Its index comes from data, so it stays a loop over the whole batch."""
    links = jnp.arange(200) // 2
    return lax.while_loop(lambda state: state[0] > 0, lambda state: (links[state[0]], state[1] + 1), (start, 0))[1]


def sum_of_collatz(n):
    """Only the inner loop goes lane by lane."""
    return lax.while_loop(lambda s: s[0] > 0, lambda s: (s[0] // 3, s[1] + collatz(s[0] + 1)), (n, 0))[1]


def gcd_table(numbers):
    return jax.vmap(lambda a: jax.vmap(lambda b: gcd(a, b))(numbers[:37]))(numbers)


@pytest.mark.parametrize(
    "function",
    [gcd_table, *map(jax.vmap, [collatz, draw_until_small, follow_links, sum_of_collatz])],
    ids=lambda function: function.__name__,
)
@pytest.mark.parametrize("members", [1, 150])
def test_each_member_stops_at_its_own_trip(function, members):
    numbers = np.arange(members, dtype=np.int32) + 27
    ours, theirs = (jax.jit(function)(jax.device_put(numbers, jax.devices(name)[0])) for name in ("vulkan", "cpu"))
    np.testing.assert_array_equal(ours, theirs)
