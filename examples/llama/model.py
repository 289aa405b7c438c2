"""A Llama-family transformer in plain JAX."""

import jax
import jax.numpy as jnp
from config import Config
from quantization import dequantize

# Each module's arrays, by its name in the checkpoint, such as `layers.0.mlp.up_proj`.
Weights = dict[str, dict[str, jax.Array]]
# One layer's keys and values, each `[batch, tokens, key heads, head size]`.
KeysAndValues = tuple[jax.Array, jax.Array]
Cache = list[KeysAndValues]


def linear(layer: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    y = x @ dequantize(layer).T
    if "bias" in layer:
        y += layer["bias"]
    if "lora_a" in layer:
        y += x @ layer["lora_a"].astype(x.dtype) @ layer["lora_b"].astype(x.dtype)
    return y


def rms_norm(config: Config, layer: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    wide = x.astype(jnp.float32)
    mean_square = jnp.mean(wide**2, axis=-1, keepdims=True)
    return (wide * jax.lax.rsqrt(mean_square + config.norm_epsilon)).astype(x.dtype) * layer["weight"]


def rotate(config: Config, x: jax.Array, positions: jax.Array) -> jax.Array:
    """Rotary position embedding of `[batch, tokens, heads, head size]`."""
    angles = positions[:, None, None] * jnp.array(config.rotary_frequencies, jnp.float32)
    cos = jnp.cos(angles).astype(x.dtype)
    sin = jnp.sin(angles).astype(x.dtype)
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def attend(queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array | None = None) -> jax.Array:
    """Attention, which is causal unless there is a mask."""
    dtype = queries.dtype
    device = jax.config.jax_default_device or jax.devices()[0]
    if dtype == jnp.float16 and device.platform == "cpu":
        # JAX's CPU back end refuses attention in f16.
        queries, keys, values = (array.astype(jnp.float32) for array in (queries, keys, values))
    return jax.nn.dot_product_attention(queries, keys, values, mask=mask, is_causal=mask is None).astype(dtype)


def attention(
    config: Config, weights: Weights, name: str, x: jax.Array, positions: jax.Array, cache: KeysAndValues | None
) -> tuple[jax.Array, KeysAndValues]:
    batch, tokens, _ = x.shape
    heads = (batch, tokens, -1, config.head_size)
    queries = rotate(config, linear(weights[f"{name}.q_proj"], x).reshape(heads), positions)
    keys = rotate(config, linear(weights[f"{name}.k_proj"], x).reshape(heads), positions)
    values = linear(weights[f"{name}.v_proj"], x).reshape(heads)
    if cache is None:
        attended = attend(queries, keys, values)
    else:
        keys = jax.lax.dynamic_update_slice_in_dim(cache[0], keys, positions[0], axis=1)
        values = jax.lax.dynamic_update_slice_in_dim(cache[1], values, positions[0], axis=1)
        is_written = jnp.arange(keys.shape[1]) <= positions[:, None]
        attended = attend(queries, keys, values, mask=is_written)
    return linear(weights[f"{name}.o_proj"], attended.reshape(batch, tokens, -1)), (keys, values)


def feed_forward(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    gate = jax.nn.silu(linear(weights[f"{name}.gate_proj"], x))
    return linear(weights[f"{name}.down_proj"], gate * linear(weights[f"{name}.up_proj"], x))


def transform(
    config: Config, weights: Weights, tokens: jax.Array, positions: jax.Array, cache: Cache | None = None
) -> tuple[jax.Array, Cache]:
    """The final states of `[batch, tokens]`, and the keys and values that they attended to."""
    x = weights["embed_tokens"]["weight"][tokens]
    new_cache = []
    for number in range(config.layers):
        name = f"layers.{number}"
        layer_cache = None if cache is None else cache[number]
        normed = rms_norm(config, weights[f"{name}.input_layernorm"], x)
        attended, layer_cache = attention(config, weights, f"{name}.self_attn", normed, positions, layer_cache)
        x += attended
        normed = rms_norm(config, weights[f"{name}.post_attention_layernorm"], x)
        x += feed_forward(weights, f"{name}.mlp", normed)
        new_cache.append(layer_cache)
    return x, new_cache


def logits(config: Config, weights: Weights, states: jax.Array) -> jax.Array:
    head = weights.get("lm_head", weights["embed_tokens"])
    return jnp.matmul(rms_norm(config, weights["norm"], states), head["weight"].T, preferred_element_type=jnp.float32)


def _prefill(config: Config, weights: Weights, prompt: jax.Array, cache_size: int) -> tuple[jax.Array, Cache]:
    """The logits after a prompt, and a cache with room for `cache_size` tokens."""
    if cache_size > config.max_tokens:
        raise ValueError(f"{cache_size} tokens are more than the model's limit of {config.max_tokens}")
    length = prompt.shape[1]
    states, cache = transform(config, weights, prompt, jnp.arange(length))
    room = [(0, 0), (0, cache_size - length), (0, 0), (0, 0)]
    return logits(config, weights, states[:, -1]), jax.tree.map(lambda array: jnp.pad(array, room), cache)


def _decode(
    config: Config, weights: Weights, token: jax.Array, position: jax.Array, cache: Cache
) -> tuple[jax.Array, Cache]:
    """The logits after one more token of each sequence. The cache is donated, and so updated in place."""
    states, cache = transform(config, weights, token[:, None], position[None], cache)
    return logits(config, weights, states[:, 0]), cache


prefill = jax.jit(_prefill, static_argnames=["config", "cache_size"])
decode = jax.jit(_decode, static_argnames="config", donate_argnames="cache")
