"""Solves and factorisations, tested as LAPACK tests its own.

Each result is put back into the equation that defines it, in higher precision. The residual is divided by the sizes of
the terms, by the dimension and by the unit roundoff, and a backward stable method keeps that ratio small whatever the
matrix's condition. All the kinds of matrix go in one batch, so each size is compiled once.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import linalg
from scipy.linalg import lapack

# LAPACK's own threshold.
THRESHOLD = 30
# Blocks have up to 32 rows: one block, two with padding, two whole ones, and three.
SIZES = [(32, np.complex64), (33, np.float32), (64, np.float32), (65, np.complex64)]


def wide(x):
    return np.asarray(x).astype(np.result_type(x.dtype, np.longdouble))


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def norm(x):
    return np.abs(x).sum(-2).max(-1)


def gaussian(m, n, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, m, n))
    return real + 1j * imaginary if np.issubdtype(dtype, np.complexfloating) else real


def orthonormal(m, n, dtype, seed):
    return np.linalg.qr(gaussian(m, n, dtype, seed))[0]


def general(m, n, dtype, singular=True):
    k, limits = min(m, n), np.finfo(dtype)
    u, v, random = orthonormal(m, k, dtype, 1), adjoint(orthonormal(n, k, dtype, 2)), gaussian(m, n, dtype)
    kinds = {
        "random": random,
        "ill-conditioned": u * np.geomspace(1, 10 * limits.eps, k) @ v,
        "graded rows": np.geomspace(1e-13, 1e13, m)[:, None] * random,
        "graded columns": random * np.geomspace(1e13, 1e-13, n),
        "near overflow": random * (float(limits.max) * limits.eps),
        "near underflow": random * (float(limits.tiny) / limits.eps**1.5),
    }
    if singular:
        kinds["half rank"] = u[:, : k // 2] @ v[: k // 2]
        kinds["zero rows"] = random * (np.arange(m)[:, None] % 3 != 1)
        kinds["ones"] = np.ones((m, n))
        kinds["zero"] = np.zeros((m, n))
    return list(kinds), np.stack(list(kinds.values())).astype(dtype)


def positive_definite(n, dtype):
    q, limits, grades = orthonormal(n, n, dtype, 1), np.finfo(dtype), np.geomspace(1e-7, 1e7, n)
    tame, t = q * np.linspace(1, 2, n) @ adjoint(q), np.linspace(0, 1, n)
    kinds = {
        "ill-conditioned": q * np.geomspace(1, 100 * limits.eps, n) @ adjoint(q),
        "kernel": np.exp(-((t[:, None] - t) ** 2) / 0.02) + 200 * limits.eps * np.eye(n),
        "graded": grades[:, None] * tame * grades,
        "near overflow": tame * (float(limits.max) * limits.eps),
        "near underflow": tame * (float(limits.tiny) / limits.eps**1.5),
    }
    return list(kinds), hermitian(np.stack(list(kinds.values())).astype(dtype))


def hermitian(a):
    return (a + adjoint(a)) / 2


def assert_small(kinds, residual, scale, like):
    allowed = THRESHOLD * max(like.shape[-2:]) * np.finfo(like.dtype).eps / 2 * scale
    is_small = (residual <= allowed).reshape(len(kinds), -1).all(-1)
    assert is_small.all(), [kind for kind, passes in zip(kinds, is_small, strict=True) if not passes]


def assert_solves(kinds, a, x, b):
    residual = np.abs(wide(a) @ wide(x) - b).sum(-2)
    assert_small(kinds, residual, norm(wide(a))[:, None] * np.abs(wide(x)).sum(-2), a)


def assert_orthonormal(kinds, q):
    assert_small(kinds, norm(adjoint(wide(q)) @ wide(q) - np.eye(q.shape[-1])), 1, q)


def right_sides(a, count=3):
    """Those of modest solutions. They bring out an unstable method, which a huge solution would excuse."""
    return (wide(a) @ gaussian(a.shape[-1], count, a.dtype, 3)).astype(a.dtype)


@pytest.mark.parametrize(("n", "count", "dtype"), [(32, 3, np.float32), (33, 64, np.float32), (65, 3, np.complex64)])
def test_triangular_solves_have_a_small_residual_in_every_element(n, count, dtype):
    kinds, a = positive_definite(n, dtype)
    steep = np.eye(n) - 1.5 * np.eye(n, k=-1)
    lower = np.concatenate([np.linalg.cholesky(a.astype(np.result_type(dtype, float))), [steep]]).astype(dtype)
    b = right_sides(lower, count)

    @jax.jit
    def solve(lower, b):
        from_the_right = jax.lax.linalg.triangular_solve(adjoint(lower), adjoint(b), left_side=False, lower=False)
        return linalg.solve_triangular(lower, b, lower=True), adjoint(from_the_right)

    for x in map(wide, solve(lower, b)):
        assert_small([*kinds, "steep"], np.abs(wide(lower) @ x - b), np.abs(wide(lower)) @ np.abs(x), lower)


@pytest.mark.parametrize("count", [1, 64])
def test_what_is_not_finite_reaches_only_the_rows_that_depend_on_it(count):
    a, b = np.stack([np.eye(70, dtype="f")] * 2), np.ones((2, 70, count), "f")
    b[0, 40], a[1, 40, 30] = np.inf, np.nan
    x = np.asarray(linalg.solve_triangular(a, b, lower=True))[..., 0]
    assert (x[:, :40] == 1).all() and x[0, 40] == np.inf and np.isnan(x[1, 40])


@pytest.mark.parametrize(("n", "dtype"), SIZES[:2])
def test_lu_and_its_solve(n, dtype):
    kinds, a = general(n, n, dtype)
    lu, pivots, order = map(np.asarray, jax.lax.linalg.lu(a))
    product = (np.tril(wide(lu), -1) + np.eye(n)) @ np.triu(wide(lu))
    assert_small(kinds, norm(product - np.take_along_axis(a, order[..., None], 1)), norm(wide(a)), a)

    kinds, a = general(n, n, dtype, singular=False)
    b = right_sides(a)
    assert_solves(kinds, a, linalg.lu_solve((lu[: len(a)], pivots[: len(a)]), b), b)


@pytest.mark.parametrize(("n", "dtype"), SIZES[2:])
def test_cholesky_and_its_solve(n, dtype):
    kinds, a = positive_definite(n, dtype)
    b, factor = right_sides(a), jnp.linalg.cholesky(a)
    roots = np.sqrt(np.diagonal(wide(a), axis1=1, axis2=2).real)
    assert_small(kinds, np.abs(wide(factor) @ adjoint(wide(factor)) - a), roots[:, None] * roots[..., None], a)
    assert_solves(kinds, a, linalg.cho_solve((factor, True), b), b)


@pytest.mark.parametrize(("n", "dtype"), [(1, np.float32), (20, np.complex64)])
def test_a_tridiagonal_solve_pivots(n, dtype):
    kinds, a = general(n, n, dtype, singular=False)
    small_diagonal = gaussian(n, n, dtype) * np.where(np.eye(n), 1e-12, 1)
    kinds, a = [*kinds, "small diagonal"], np.triu(np.tril([*a, small_diagonal], 1), -1).astype(dtype)
    lower, diagonal, upper = (np.diagonal(np.roll(a, -offset, -1), axis1=1, axis2=2) for offset in (-1, 0, 1))
    b = right_sides(a)
    assert_solves(kinds, a, jax.lax.linalg.tridiagonal_solve(lower, diagonal, upper, b), b)


@pytest.mark.parametrize(("m", "n", "dtype"), [(32, 32, np.complex64), (40, 33, np.float32)])
def test_qr_has_a_small_residual_in_every_column(m, n, dtype):
    kinds, a = general(m, n, dtype)
    q, r = jnp.linalg.qr(a)
    assert_small(kinds, np.abs(wide(q) @ wide(r) - a).sum(-2), np.abs(wide(a)).sum(-2), a)
    assert_orthonormal(kinds, q)


@pytest.mark.parametrize(("n", "dtype"), [(8, np.complex64), (33, np.float32)])
def test_eigh(n, dtype):
    (kinds, a), (more_kinds, more) = general(n, n, dtype), positive_definite(n, dtype)
    kinds, a = kinds + more_kinds, np.concatenate([hermitian(a), more])
    w, v = jnp.linalg.eigh(a)
    assert_small(kinds, norm(wide(a) @ wide(v) - wide(v) * wide(w)[:, None]), norm(wide(a)), a)
    assert_orthonormal(kinds, v)

    # The eigenvalues of a graded matrix are as well determined as its elements, down to the least.
    graded = kinds.index("graded")
    expected = singular_values(np.linalg.cholesky(a[graded].astype(complex))) ** 2
    np.testing.assert_allclose(np.asarray(w)[graded], expected[::-1], rtol=n * np.finfo(dtype).eps)


def singular_values(a):
    """By LAPACK's Jacobi method in double precision, which keeps the small ones of a graded matrix."""
    a = np.block([[a.real, -a.imag], [a.imag, a.real]]).astype(float)
    values, _, _, work, _, info = lapack.dgejsv(a if a.shape[0] >= a.shape[1] else a.T, joba=2, jobr=0, jobp=1)
    assert info == 0
    return values[::2] * work[0] / work[1]


@pytest.mark.parametrize(("m", "n", "dtype"), [(34, 33, np.float32), (7, 20, np.complex64), (16, 16, np.float32)])
def test_svd(m, n, dtype):
    kinds, a = general(m, n, dtype)
    u, s, vt = jnp.linalg.svd(a, full_matrices=False)
    assert_small(kinds, norm(wide(u) * wide(s)[:, None] @ wide(vt) - a), norm(wide(a)), a)
    assert_orthonormal(kinds, u)
    assert_orthonormal(kinds, adjoint(np.asarray(vt)))

    for graded in (kinds.index("graded rows"), kinds.index("graded columns")):
        tolerance = THRESHOLD * max(m, n) * np.finfo(dtype).eps
        np.testing.assert_allclose(np.asarray(s)[graded], singular_values(a[graded]), rtol=tolerance)


def without_grading(kinds, a):
    """A batch with no graded matrix is reduced to tridiagonal form. Any other goes to Jacobi's method."""
    kept = [number for number, kind in enumerate(kinds) if "graded" not in kind]
    return [kinds[number] for number in kept], a[kept]


def hard_to_divide(n, dtype):
    """Matrices whose halves share eigenvalues, or whose eigenvectors vanish where the halves meet."""
    q, eps = orthonormal(n, n, dtype, 1), np.finfo(dtype).eps
    neighbours, steps = np.eye(n, k=1) + np.eye(n, k=-1), np.arange(n)
    kinds = {
        "identity": np.eye(n),
        "second difference": 2 * np.eye(n) - neighbours,
        "Wilkinson": np.diag(np.abs(steps - n // 2)) + neighbours,
        "barely coupled": np.eye(n) + eps * neighbours,
        "glued": np.diag(steps % 5 + 1) + neighbours * np.where(np.maximum.outer(steps, steps) % 5, 1, eps**0.5),
        "two clusters": q * (steps % 2 * 2 - 1 + eps * steps) @ adjoint(q),
        "repeated": q * (steps // 8) @ adjoint(q),
    }
    return list(kinds), hermitian(np.stack(list(kinds.values())).astype(dtype))


@pytest.mark.parametrize(("n", "dtype"), [(35, np.complex64), (70, np.float32), (20, np.float64)])
def test_eigh_by_reduction(n, dtype):
    (kinds, a), (more_kinds, more) = without_grading(*general(n, n, dtype)), hard_to_divide(n, dtype)
    kinds, a = kinds + more_kinds, np.concatenate([hermitian(a), more])
    with jax.enable_x64(dtype == np.float64):
        w, v = map(np.asarray, jnp.linalg.eigh(a))
    assert_small(kinds, norm(wide(a) @ wide(v) - wide(v) * wide(w)[:, None]), norm(wide(a)), a)
    assert_orthonormal(kinds, v)
    assert (np.diff(w) >= 0).all()
    np.testing.assert_array_equal(w[kinds.index("identity")], 1)
    np.testing.assert_array_equal(v[kinds.index("identity")], np.eye(n))


@pytest.mark.parametrize(("m", "n", "dtype"), [(37, 37, np.float32), (18, 75, np.complex64)])
def test_svd_by_reduction(m, n, dtype):
    kinds, a = without_grading(*general(m, n, dtype))
    if m == n:
        more_kinds, more = hard_to_divide(n, dtype)
        kinds, a = kinds + more_kinds, np.concatenate([a, more])
    u, s, vt = map(np.asarray, jnp.linalg.svd(a))
    assert_small(kinds, norm(wide(u) * wide(s)[:, None] @ wide(vt[:, :m]) - a), norm(wide(a)), a)
    assert_orthonormal(kinds, u)
    assert_orthonormal(kinds, vt)
    assert (np.diff(s) <= 0).all() and (s >= 0).all()


@pytest.mark.parametrize("n", [3, 20])
def test_a_matrix_that_is_not_finite_spares_its_batch(n):
    a = hermitian(np.stack([gaussian(n, n, np.float32)] * 3)).astype(np.float32)
    a[0, 1, 1], a[2, 2, 2] = np.inf, np.nan
    w, s = map(np.asarray, jax.jit(lambda a: (jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(a)))(a))
    assert np.isnan(w[::2]).all() and np.isnan(s[::2]).all()
    np.testing.assert_allclose(w[1], np.linalg.eigvalsh(a[1]), atol=1e-5)
    np.testing.assert_allclose(s[1], np.linalg.svdvals(a[1]), atol=1e-5)


@pytest.mark.parametrize(("m", "n", "dtype"), [(3, 5, np.complex64), (35, 70, np.float32), (70, 35, np.float32)])
def test_lu_and_qr_of_matrices_that_are_not_square(m, n, dtype):
    (kinds, a), k = general(m, n, dtype), min(m, n)
    (lu, _, order), (q, r) = jax.jit(lambda a: (jax.lax.linalg.lu(a), jnp.linalg.qr(a, mode="complete")))(a)
    product = (np.tril(wide(lu), -1) + np.eye(m, n))[..., :k] @ np.triu(wide(lu))[:, :k]
    assert_small(kinds, norm(product - np.take_along_axis(a, np.asarray(order)[..., None], 1)), norm(wide(a)), a)
    assert_small(kinds, np.abs(wide(q) @ wide(r) - a).sum(-2), np.abs(wide(a)).sum(-2), a)
    assert_orthonormal(kinds, q)
