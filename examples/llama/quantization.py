"""Weight matrices as small integers, with a scale for each group of a row's weights.

NumPy quantises once, on the host. The model dequantises inside each product, where the compiler fuses it.
"""

import jax
import jax.numpy as jnp
import numpy as np

GROUP_SIZE = 32
LARGEST_INT8 = 127
LARGEST_INT4 = 7
# An int4 is stored as an unsigned nibble, with this added.
INT4_BIAS = 8


def quantize(weight: np.ndarray, kind: str, dtype: np.dtype) -> dict[str, np.ndarray]:
    """Cuts each row of `[outputs, inputs]` into groups. Gives their integers under the key `kind`, and their scales."""
    outputs, inputs = weight.shape
    if inputs % GROUP_SIZE:
        raise ValueError(f"a row of {inputs} weights cannot be cut into groups of {GROUP_SIZE}")
    groups = weight.astype(np.float32).reshape(outputs, -1, GROUP_SIZE)
    largest = LARGEST_INT8 if kind == "int8" else LARGEST_INT4
    scale = (np.abs(groups).max(axis=-1, keepdims=True) / largest).astype(dtype)
    divisor = np.where(scale == 0, 1, scale).astype(np.float32)
    integers = np.rint(groups / divisor).clip(-largest, largest).astype(np.int8)
    if kind == "int8":
        return {"int8": integers, "scale": scale}
    # An array of `jnp.int4` would take a byte an element, so two go into each byte.
    nibbles = (integers + INT4_BIAS).astype(np.uint8)
    return {"int4": nibbles[..., 0::2] | nibbles[..., 1::2] << 4, "scale": scale}


def dequantize(layer: dict[str, jax.Array]) -> jax.Array:
    """The `[outputs, inputs]` matrix of a layer, whether or not it is quantised."""
    if "weight" in layer:
        return layer["weight"]
    scale = layer["scale"]
    if "int8" in layer:
        integers = layer["int8"]
    else:
        nibbles = layer["int4"][..., None] >> jnp.array([0, 4], jnp.uint8) & 15
        integers = nibbles.reshape(*scale.shape[:-1], GROUP_SIZE).astype(jnp.int8) - INT4_BIAS
    return (integers.astype(scale.dtype) * scale).reshape(len(scale), -1)
