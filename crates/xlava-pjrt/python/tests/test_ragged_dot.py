"""`ragged_dot` against JAX's own rule on the CPU. The values are whole numbers, so sums are exact in any order."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def whole(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).integers(-3, 4, shape).astype(dtype)


def check(function, *arguments):
    devices = jax.devices("vulkan")[0], jax.devices("cpu")[0]
    ours, theirs = (jax.jit(function)(*jax.device_put(arguments, device)) for device in devices)
    for actual, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert actual.dtype == expected.dtype
        np.testing.assert_array_equal(np.asarray(actual, np.float64), np.asarray(expected, np.float64))


def with_gradients(product):
    def function(x, w, sizes):
        y, pull_back = jax.vjp(lambda x, w: product(x, w, sizes), x, w)
        return y, pull_back(y % 3)

    return function


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_groups_may_be_empty_uneven_or_of_the_wrong_total(dtype):
    function = with_gradients(lax.ragged_dot)
    for sizes in (
        [14, 14, 14, 14, 14],
        [0, 0, 70, 0, 0],
        [1, 33, 0, 34, 2],
        [0] * 5,
        [5, 0, 9, 1, 0],
        [60, 0, 60, 9, 0],
    ):
        check(function, whole(70, 9, dtype=dtype), whole(5, 9, 12, dtype=dtype), np.array(sizes, np.int32))


def test_any_axes_may_be_batched_ragged_or_summed():
    numbers = lax.RaggedDotDimensionNumbers((([4, 0], [0, 3]), ([2], [4])), [3], [2])
    product = functools.partial(lax.ragged_dot_general, ragged_dot_dimension_numbers=numbers)
    sizes = np.random.default_rng(0).integers(0, 8, (2, 3, 4), np.uint8)
    check(with_gradients(product), whole(2, 3, 2, 20, 3, 2), whole(3, 5, 4, 2, 2), sizes)


def test_a_value_that_is_not_finite_stays_in_its_group():
    x, w, sizes = np.ones((6, 2), np.float32), np.ones((3, 2, 2), np.float32), np.array([2, 1, 3])
    x[2], w[1] = np.inf, np.nan
    y, pull_back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
    dx, dw = pull_back(y)
    for result, spoilt in ((y, 2), (dx, 2), (dw, 1)):
        assert np.isnan(result[spoilt]).all()
        assert np.isfinite(np.delete(result, spoilt, 0)).all()


def test_a_layer_of_many_experts_copies_no_weights():
    x, w = (jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in ((4096, 2048), (128, 2048, 768)))
    compiled = jax.jit(with_gradients(lax.ragged_dot)).lower(x, w, jax.ShapeDtypeStruct((128,), np.int32)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < w.size * w.dtype.itemsize / 4
