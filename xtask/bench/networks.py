"""The small networks and solvers that the workloads are made of."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

# An array of NumPy's or JAX's, or a tree of them.
Tree = Any


def layer_norm(x: Tree, gain: Tree, bias: Tree) -> Tree:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain + bias


def attend(q: Tree, k: Tree, v: Tree, mask: Tree) -> Tree:
    scores = jnp.einsum("qhd,khd->hqk", q, k) * q.shape[-1] ** -0.5
    return jnp.einsum("hqk,khd->qhd", jax.nn.softmax(jnp.where(mask, scores, -1e4)), v)


def causal_attention(q: Tree, k: Tree, v: Tree) -> Tree:
    return attend(q, k, v, jnp.tril(jnp.ones((len(q), len(q)), bool)))


def block(p: Tree, x: Tree, heads: int, attention: Callable[..., Tree]) -> Tree:
    q, k, v = (t.reshape(len(x), heads, -1) for t in jnp.split(layer_norm(x, p["g1"], p["b1"]) @ p["qkv"], 3, -1))
    x = x + attention(q, k, v).reshape(len(x), -1) @ p["out"]
    return x + jax.nn.gelu(layer_norm(x, p["g2"], p["b2"]) @ p["up"]) @ p["down"]


def transformer(params: Tree, tokens: Tree, heads: int = 4) -> Tree:
    x = params["embed"][tokens] + params["position"][: len(tokens)]
    for p in params["blocks"]:
        x = block(p, x, heads, causal_attention)
    return x @ params["embed"].T


def decode_step(params: Tree, cache: Tree, token: Tree, at: Tree, heads: int = 6) -> Tree:
    layers = iter(cache)

    def attention(q: Tree, *new: Tree) -> Tree:
        keys, values = (lax.dynamic_update_slice(c, t, (at, 0, 0)) for c, t in zip(next(layers), new, strict=True))
        return attend(q, keys, values, jnp.arange(len(keys)) <= at)

    x = (params["embed"][token] + params["position"][at])[None]
    for p in params["blocks"]:
        x = block(p, x, heads, attention)
    return (x @ params["embed"].T)[0]


def mlp(params: Tree, x: Tree) -> Tree:
    for w, b in params[:-1]:
        x = jax.nn.relu(x @ w + b)
    return x @ params[-1][0] + params[-1][1]


def sgd_step(model: Callable[..., Tree], params: Tree, x: Tree, labels: Tree) -> Tree:
    def cross_entropy(params: Tree) -> Tree:
        logits = model(params, x)
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, logits.shape[-1])).sum(-1).mean()

    loss, grads = jax.value_and_grad(cross_entropy)(params)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads), loss


def conv(x: Tree, w: Tree, stride: int = 1, groups: int = 1) -> Tree:
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
    )


def max_pool(x: Tree) -> Tree:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def resnet(p: Tree, x: Tree) -> Tree:
    def norm(t: Tree) -> Tree:
        return (t - t.mean((0, 1, 2))) * lax.rsqrt(t.var((0, 1, 2)) + 1e-5)

    x = max_pool(jax.nn.relu(norm(conv(x, p[0]))))
    x = jax.nn.relu(x + norm(conv(jax.nn.relu(norm(conv(x, p[1]))), p[2])))
    return jax.nn.relu(norm(conv(x, p[3], 2))).mean((1, 2)) @ p[4]


def lstm(w: Tree, xs: Tree) -> Tree:
    def step(state: Tree, x: Tree) -> Tree:
        i, g, f, o = jnp.split(jnp.concatenate([x, state[0]], -1) @ w, 4, -1)
        c = jax.nn.sigmoid(f + 1) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zero = jnp.zeros((xs.shape[1], w.shape[1] // 4), xs.dtype)
    return lax.scan(step, (zero, zero), xs)[1]


def heat(u: Tree) -> Tree:
    def step(_: Tree, u: Tree) -> Tree:
        wide = jnp.pad(u, 1)
        return 0.2 * (u + (wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]))

    return lax.fori_loop(0, 100, step, u)


def logistic_map(x: Tree, steps: Tree) -> Tree:
    """A scalar loop, whose trip count is known to the compiler if `steps` is a Python number."""
    return lax.fori_loop(0, steps, lambda _, x: 2.5 * x * (1 - x), x)
