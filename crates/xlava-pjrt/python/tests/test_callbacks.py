"""Programs that call Python."""

import inspect
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, io_callback


def assert_recovers():
    """JAX would also report the last run's failure at exit."""
    assert jax.jit(lambda x: jax.pure_callback(np.negative, x, x))(1.0) == -1


def test_prints_come_in_order(capsys):
    @jax.jit
    def count(n):
        jax.debug.print("start", ordered=True)
        jax.lax.fori_loop(0, n, lambda i, _: jax.debug.print("{} of {}", i, n, ordered=True), None)

    count(2)
    count(1)
    jax.effects_barrier()
    assert capsys.readouterr().out == "start\n0 of 2\n1 of 2\nstart\n0 of 1\n"


def test_a_pure_callback_takes_and_gives_several_arrays():
    def on_host(x, y):
        return np.cumsum(x, 1).T, np.zeros(0, np.int32), y > 1

    def call(x, y):
        return jax.pure_callback(on_host, (x.T, jnp.zeros(0, int), y > 0), x * 2, y)

    sums, empty, large = jax.jit(call)(jnp.arange(6.0).reshape(2, 3), jnp.int8(2))
    assert (sums.tolist(), empty.shape, large.item()) == ([[0, 6], [2, 14], [6, 24]], (0,), True)


def test_a_callback_that_is_inlined_twice_keeps_its_arguments_apart():
    inner = jax.jit(lambda x, y: jax.pure_callback(np.subtract, x, x, jnp.exp2(y).round()))
    assert jax.jit(lambda a, b: [inner(a, b), inner(b, a)])(3.0, 5.0) == [3 - 32, 5 - 8]


def test_an_io_callback_runs_once_for_each_step():
    seen = []

    def record(x):
        seen.append(x.item())
        return np.int32(len(seen))

    total, _ = jax.lax.scan(lambda sum, x: (sum + io_callback(record, x, x, ordered=True), ()), 0, jnp.arange(4))
    assert (total.item(), seen) == (10, [0, 1, 2, 3])


def test_a_failing_callback_names_its_line_and_later_runs_go_on():
    def refuse(x):
        raise ValueError("on purpose")

    def call(x):
        return jax.pure_callback(refuse, x, x)

    line = inspect.getsourcelines(call)[1] + 1
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"(?s)test_callbacks.py:{line}.*on purpose"):
        (jax.jit(call)(1.0) + 1).block_until_ready()
    assert_recovers()


def test_a_callback_that_would_wait_for_its_own_device_fails():
    here = jax.device_put(1.0, jax.devices()[0])
    with pytest.raises(jax.errors.JaxRuntimeError, match="cannot compute on the device that is waiting"):
        jax.jit(lambda x: jax.pure_callback(lambda _: here + 1, x, x))(1.0).block_until_ready()
    assert_recovers()


def test_checkify_reports_a_failed_check():
    def lookup(x, i):
        checkify.check(i >= 0, "{} is negative", i)
        return x[i]

    checked = jax.jit(checkify.checkify(lookup, checkify.user_checks | checkify.index_checks))
    fine, negative, outside = (checked(jnp.arange(3), i)[0].get() for i in (1, -1, 5))
    assert fine is None and "-1 is negative" in negative and "out-of-bounds" in outside


def test_every_kind_of_callback_keeps_64_bits_inside_enable_x64(capsys):
    large = np.int64(2**40 + 5)

    @jax.jit
    def on_device(x):
        jax.debug.print("{}", x)
        return jax.pure_callback(lambda x: x + 1, x, x), io_callback(lambda x: x + 2, x, x)

    with jax.enable_x64():
        assert [int(result) for result in on_device(large)] == [large + 1, large + 2]
        values = jnp.linalg.eigvals(np.array([[1, 1], [0, 1 + 2**-40]]))
        assert values.dtype == np.complex128 and sorted(np.asarray(values).real) == [1, 1 + 2**-40]
        jax.effects_barrier()
    assert capsys.readouterr().out == f"{large}\n"


def test_a_callback_sees_the_settings_of_each_call():
    mood, seen = jax.make_user_context("calm"), []
    look = jax.jit(lambda: jax.debug.callback(lambda: seen.append((jax.config.jax_numpy_rank_promotion, mood.value))))
    with jax.numpy_rank_promotion("raise"), mood("strict"):
        look()
    look()
    jax.effects_barrier()
    assert seen == [("raise", "strict"), ("allow", "calm")]


def test_asking_about_an_array_does_not_wait_for_it():
    release = threading.Event()
    x = jax.jit(lambda x: io_callback(lambda x: x + release.wait(60), x, x))(np.int32(1))
    x.copy_to_host_async()
    assert not x.is_ready()
    release.set()
    assert x == 2
