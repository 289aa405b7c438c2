"""What people run from JAX every day: gradients, narrow types, linear algebra, signals and samplers."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import networks as nets
import numpy as np
from jax import lax
from networks import Tree
from workloads import Workload, f, i, w

BF16 = jnp.bfloat16


def cast(tree: Tree, dtype: Tree) -> Tree:
    return jax.tree.map(lambda a: a.astype(dtype) if a.dtype == np.float32 else a, tree)


def rms_norm(x: Tree, gain: Tree) -> Tree:
    wide = x.astype(jnp.float32)
    return (wide * lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype) * gain


def rotate(x: Tree) -> Tree:
    """Rotary positions, for [batch, time, head, width]."""
    half = x.shape[-1] // 2
    angle = (jnp.arange(x.shape[1])[:, None] * 1e4 ** (-jnp.arange(half) / half))[:, None]
    cos, sin, a, b = jnp.cos(angle).astype(x.dtype), jnp.sin(angle).astype(x.dtype), x[..., :half], x[..., half:]
    return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)


def llama_params(vocab: int, width: int, heads: int, groups: int, hidden: int, depth: int) -> Tree:
    size = width // heads

    def layer() -> Tree:
        return dict(
            g1=1 + f(width) / 9,
            g2=1 + f(width) / 9,
            q=w(width, width),
            k=w(width, groups * size),
            v=w(width, groups * size),
            o=w(width, width),
            gate=w(width, hidden),
            up=w(width, hidden),
            down=w(hidden, width),
        )

    return dict(embed=f(vocab, width) / 8, layers=[layer() for _ in range(depth)], gain=1 + f(width) / 9)


def llama(params: Tree, tokens: Tree, size: int = 64) -> Tree:
    x = params["embed"][tokens]
    for p in params["layers"]:
        h = rms_norm(x, p["g1"])
        q, k, v = ((h @ p[name]).reshape(*tokens.shape, -1, size) for name in "qkv")
        x = x + jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True).reshape(x.shape) @ p["o"]
        h = rms_norm(x, p["g2"])
        x = x + (jax.nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"]
    return rms_norm(x, params["gain"]) @ params["embed"].T


def llama_loss(params: Tree, tokens: Tree) -> Tree:
    logits = jax.nn.log_softmax(llama(params, tokens[:, :-1]).astype(jnp.float32))
    return -jnp.take_along_axis(logits, tokens[:, 1:, None], -1).mean()


def attention_gradient(q: Tree, k: Tree, v: Tree) -> Tree:
    return jax.grad(lambda *x: (jax.nn.dot_product_attention(*x, is_causal=True) ** 2).sum(), (0, 1, 2))(q, k, v)


def quantised_matvec(x: Tree, weights: Tree, scales: Tree) -> Tree:
    """Weights in groups of 128 along the depth, each with its scale."""
    return x @ (weights.astype(x.dtype) * scales[:, None]).reshape(x.shape[-1], -1)


def conv_gradient(x: Tree, kernel: Tree) -> Tree:
    return jax.grad(lambda x, k: (nets.conv(x, k, 2) ** 2).sum(), (0, 1))(x, kernel)


def positive(*shape: int) -> Tree:
    a = f(*shape)
    return a @ np.swapaxes(a, -1, -2) / shape[-1] + np.eye(shape[-1], dtype=np.float32)


def leapfrog(x: Tree, y: Tree, theta: Tree, momentum: Tree) -> Tree:
    force = jax.grad(lambda t: jnp.sum(y * (x @ t) - jax.nn.softplus(x @ t)) - t @ t / 2)

    def step(state: Tree, _: Tree) -> Tree:
        momentum = state[1] + 1e-3 * force(state[0])
        return (state[0] + 1e-3 * momentum, momentum), None

    return lax.scan(step, (theta, momentum), length=200)[0]


def escape_time(c: Tree) -> Tree:
    def go_on(s: Tree) -> Tree:
        return (s[1] < 100) & (s[0].real ** 2 + s[0].imag ** 2 < 4)

    return jax.vmap(lambda c: lax.while_loop(go_on, lambda s: (s[0] ** 2 + c, s[1] + 1), (c * 0, 0))[1])(c).mean()


def n_body(position: Tree, mass: Tree) -> Tree:
    apart = position[None] - position[:, None]
    return (apart * (mass * ((apart**2).sum(-1) + 0.01) ** -1.5)[..., None]).sum(1)


def complex_normal(*shape: int) -> Tree:
    return (f(*shape) + 1j * f(*shape)).astype(np.complex64)


LLAMA = (4096, 256, 4, 2, 704, 2)
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "matmul_large": lambda: (jnp.matmul, (f(1024, 1024), f(1024, 1024))),
    "matmul_transposed": lambda: (lambda x, y: x.T @ y, (f(2048, 384), f(2048, 640))),
    "matmul_bf16": lambda: (jnp.matmul, cast((f(512, 1024), w(1024, 768)), BF16)),
    "matmul_small_batch": lambda: (jnp.matmul, (f(20000, 6, 6), f(20000, 6, 6))),
    "matvec_bf16": lambda: (lambda x, m: x @ m.T, cast((f(1, 2048), w(4096, 2048)), BF16)),
    "matvec_int8": lambda: (quantised_matvec, (f(1, 2048), (i(255, 16, 128, 4096) - 127).astype(np.int8), f(16, 4096))),
    "llama_prefill_bf16": lambda: (llama, (cast(llama_params(*LLAMA), BF16), i(4096, 1, 256))),
    "llama_gradient": lambda: (jax.grad(llama_loss), (llama_params(*LLAMA), i(4096, 2, 129))),
    "attention_gradient": lambda: (attention_gradient, (f(1, 512, 4, 64), f(1, 512, 4, 64), f(1, 512, 4, 64))),
    "conv_gradient": lambda: (conv_gradient, (f(8, 32, 32, 32), w(3, 3, 32, 64))),
    "conv_depthwise": lambda: (
        functools.partial(nets.conv, groups=96),
        (f(2, 56, 56, 96), w(7, 7, 1, 96)),
    ),
    "pool_gradient": lambda: (jax.grad(lambda x: (nets.max_pool(x) ** 2).sum()), (f(8, 64, 64, 32),)),
    "embedding_gradient": lambda: (jax.grad(lambda t, k: (t[k] ** 2).sum()), (f(8192, 256), i(8192, 16, 512))),
    "histogram": lambda: (lambda k: jnp.bincount(k, length=256), (i(256, 1 << 20),)),
    "argsort": lambda: (jnp.argsort, (f(1 << 19),)),
    "top_k": lambda: (lambda x: lax.top_k(x, 40), (f(8, 50257),)),
    "fft": lambda: (jnp.fft.fft, (complex_normal(256, 4096),)),
    "fft_real_2d": lambda: (lambda x: jnp.fft.irfft2(jnp.fft.rfft2(x) ** 2), (f(480, 640),)),
    "cholesky": lambda: (jnp.linalg.cholesky, (positive(1024, 1024),)),
    "solve": lambda: (jnp.linalg.solve, (positive(512, 512), f(512, 8))),
    "solve_batch": lambda: (jnp.linalg.solve, (positive(4096, 8, 8), f(4096, 8, 1))),
    "qr": lambda: (lambda a: jnp.abs(jnp.linalg.qr(a)[1]), (f(512, 256),)),
    "eigh": lambda: (jnp.linalg.eigvalsh, (positive(256, 256),)),
    "svd": lambda: (lambda a: jnp.linalg.svd(a, full_matrices=False)[1], (f(256, 128),)),
    "leapfrog": lambda: (leapfrog, (f(1000, 25), i(2, 1000).astype(np.float32), f(25) / 9, f(25))),
    "escape_time": lambda: (escape_time, (complex_normal(1 << 16) / 2,)),
    "n_body": lambda: (n_body, (f(2048, 3), f(2048) ** 2)),
}
