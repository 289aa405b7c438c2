"""Writes the programs of `cargo xtask counts` to `programs/`. They have the sizes that GPUs run, and no data."""

import pathlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

F32, F16, BF16 = jnp.float32, jnp.float16, jnp.bfloat16
SIDE = 4096
GROUP_SIZE = 128
GROUPS = SIDE // GROUP_SIZE
HEAD_SIZE = 128
CACHE_SIZE = 2048

# A function, and the shapes of its arguments.
Program = tuple[Callable[..., Any], tuple[Any, ...]]
KeysAndValues = tuple[jax.Array, jax.Array]


def of(dtype: Any, *shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, dtype)


def convolution(x: jax.Array, kernel: jax.Array) -> jax.Array:
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def int8_matvec(dtype: Any) -> Program:
    """Weights in groups along the depth, each with its scale."""

    def product(x: jax.Array, weights: jax.Array, scales: jax.Array) -> jax.Array:
        return x @ (weights.astype(dtype) * scales[:, None]).reshape(SIDE, SIDE)

    return product, (of(dtype, 1, SIDE), of(jnp.int8, GROUPS, GROUP_SIZE, SIDE), of(dtype, GROUPS, SIDE))


def int8_matvec_transposed(dtype: Any) -> Program:
    """The same with the depth innermost, as checkpoints have it."""

    def product(x: jax.Array, weights: jax.Array, scales: jax.Array) -> jax.Array:
        return x @ (weights.astype(dtype) * scales[..., None]).reshape(SIDE, SIDE).T

    return product, (of(dtype, 1, SIDE), of(jnp.int8, SIDE, GROUPS, GROUP_SIZE), of(dtype, SIDE, GROUPS))


def causal_attention(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
    return jax.nn.dot_product_attention(queries, keys, values, is_causal=True)


def attention_gradient(tokens: int) -> Program:
    def loss(queries: jax.Array, keys: jax.Array, values: jax.Array) -> jax.Array:
        return (causal_attention(queries, keys, values).astype(F32) ** 2).sum()

    keys = of(BF16, 1, tokens, 2, HEAD_SIZE)
    return jax.grad(loss, (0, 1, 2)), (of(BF16, 1, tokens, 8, HEAD_SIZE), keys, keys)


def rms_norm(x: jax.Array, gain: jax.Array) -> jax.Array:
    wide = x.astype(F32)
    return (wide * lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype) * gain


def decode_layers(
    layers: list[dict[str, jax.Array]], caches: list[KeysAndValues], x: jax.Array, position: jax.Array
) -> tuple[list[KeysAndValues], jax.Array]:
    """One token through Llama layers."""
    half = HEAD_SIZE // 2
    angle = position * 1e4 ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angle).astype(BF16), jnp.sin(angle).astype(BF16)

    def rotate(heads: jax.Array) -> jax.Array:
        first, second = heads[..., :half], heads[..., half:]
        return jnp.concatenate([first * cos - second * sin, first * sin + second * cos], -1)

    updated = []
    for layer, (keys, values) in zip(layers, caches, strict=True):
        normed = rms_norm(x, layer["gain1"])
        query, key, value = ((normed @ layer[name]).reshape(1, 1, -1, HEAD_SIZE) for name in "qkv")
        keys = lax.dynamic_update_slice(keys, rotate(key), (0, position, 0, 0))
        values = lax.dynamic_update_slice(values, value, (0, position, 0, 0))
        attended = jax.nn.dot_product_attention(rotate(query), keys, values, mask=jnp.arange(CACHE_SIZE) <= position)
        x += attended.reshape(1, -1) @ layer["o"]
        normed = rms_norm(x, layer["gain2"])
        x += (jax.nn.silu(normed @ layer["gate"]) * (normed @ layer["up"])) @ layer["down"]
        updated.append((keys, values))
    return updated, x


def decode(depth: int) -> Program:
    width, hidden, key_heads = 2048, 5632, 4
    layer = {
        "gain1": of(BF16, width),
        "gain2": of(BF16, width),
        "q": of(BF16, width, width),
        "k": of(BF16, width, key_heads * HEAD_SIZE),
        "v": of(BF16, width, key_heads * HEAD_SIZE),
        "o": of(BF16, width, width),
        "gate": of(BF16, width, hidden),
        "up": of(BF16, width, hidden),
        "down": of(BF16, hidden, width),
    }
    cache = (of(BF16, 1, CACHE_SIZE, key_heads, HEAD_SIZE),) * 2
    return decode_layers, ([layer] * depth, [cache] * depth, of(BF16, 1, width), of(jnp.int32))


PROGRAMS: dict[str, Program] = {
    "add": (jnp.add, (of(F32, SIDE, SIDE),) * 2),
    "gelu_f32": (jax.nn.gelu, (of(F32, SIDE, SIDE),)),
    "gelu_f16": (jax.nn.gelu, (of(F16, SIDE, SIDE),)),
    "gelu_bf16": (jax.nn.gelu, (of(BF16, SIDE, SIDE),)),
    "matmul_f32": (jnp.matmul, (of(F32, SIDE, SIDE),) * 2),
    "matmul_f16": (jnp.matmul, (of(F16, SIDE, SIDE),) * 2),
    "matmul_bf16": (jnp.matmul, (of(BF16, SIDE, SIDE),) * 2),
    "conv_bf16": (convolution, (of(BF16, 32, 56, 56, 128), of(BF16, 3, 3, 128, 128))),
    "matvec_bf16": (jnp.matmul, (of(BF16, 1, SIDE), of(BF16, SIDE, SIDE))),
    "int8_f32": int8_matvec(F32),
    "int8_bf16": int8_matvec(BF16),
    "int8_f32_transposed": int8_matvec_transposed(F32),
    "int8_bf16_transposed": int8_matvec_transposed(BF16),
    "attention_f16": (causal_attention, (of(F16, 1, 2048, 32, HEAD_SIZE),) * 3),
    "attention_bf16": (causal_attention, (of(BF16, 1, 2048, 32, HEAD_SIZE),) * 3),
    "attention_gradient_2048": attention_gradient(2048),
    "attention_gradient_8192": attention_gradient(8192),
    "decode_2": decode(2),
    "decode_4": decode(4),
}

if __name__ == "__main__":
    for name, (function, arguments) in PROGRAMS.items():
        donated = "caches" if function is decode_layers else ()
        # JAX drops donations for a platform that it does not know. These programs are otherwise the same on any GPU.
        lowered = jax.jit(function, donate_argnames=donated).trace(*arguments).lower(lowering_platforms=("cuda",))
        (pathlib.Path(__file__).parent / "programs" / f"{name}.mlir").write_text(lowered.as_text())
