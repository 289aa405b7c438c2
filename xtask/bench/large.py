"""Workloads at the sizes that fill a GPU. They are too slow for a software driver."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import networks as nets
import numpy as np
from everyday import (
    BF16,
    attention_gradient,
    cast,
    complex_normal,
    conv_gradient,
    leapfrog,
    llama,
    llama_loss,
    llama_params,
    positive,
    quantised_matvec,
    rms_norm,
)
from networks import Tree
from workloads import Workload, f, i, w

LLAMA = (32000, 2048, 32, 4, 5632, 2)


def qkv() -> Tree:
    return cast(tuple(f(2, 2048, 16, 128) for _ in range(3)), BF16)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "add": lambda: (jnp.add, (f(8192, 8192), f(8192, 8192))),
    "gelu_bf16": lambda: (jax.nn.gelu, cast((f(8192, 8192),), BF16)),
    "softmax": lambda: (jax.nn.softmax, (f(16384, 4096),)),
    "rms_norm_bf16": lambda: (rms_norm, cast((f(16384, 4096), f(4096)), BF16)),
    "column_sum": lambda: (lambda x: x.sum(0), (f(16384, 4096),)),
    "transpose": lambda: (jnp.transpose, (f(8192, 8192),)),
    "matmul_f32": lambda: (lambda x, y: jnp.matmul(x, y, precision="highest"), (f(4096, 4096), w(4096, 4096))),
    "matmul_f16": lambda: (jnp.matmul, cast((f(4096, 4096), w(4096, 4096)), jnp.float16)),
    "matmul_bf16": lambda: (jnp.matmul, cast((f(4096, 4096), w(4096, 4096)), BF16)),
    "matvec_bf16": lambda: (jnp.matmul, cast((f(1, 8192), w(8192, 14336)), BF16)),
    "matvec_int8": lambda: (
        quantised_matvec,
        (f(1, 8192), (i(255, 64, 128, 14336) - 127).astype(np.int8), f(64, 14336)),
    ),
    "attention_bf16": lambda: (lambda *x: jax.nn.dot_product_attention(*x, is_causal=True), qkv()),
    "attention_gradient": lambda: (attention_gradient, qkv()),
    "llama_prefill": lambda: (llama, (cast(llama_params(*LLAMA), BF16), i(32000, 1, 2048))),
    "llama_gradient": lambda: (jax.grad(llama_loss), (cast(llama_params(*LLAMA), BF16), i(32000, 1, 2049))),
    "conv_f16": lambda: (nets.conv, cast((f(32, 56, 56, 128), w(3, 3, 128, 128)), jnp.float16)),
    "conv_gradient": lambda: (conv_gradient, (f(32, 56, 56, 128), w(3, 3, 128, 256))),
    "segment_sum": lambda: (lambda x, k: jax.ops.segment_sum(x, k, 16), (f(1 << 20), i(16, 1 << 20))),
    "argsort": lambda: (jnp.argsort, (f(1 << 22),)),
    "fft": lambda: (jnp.fft.fft, (complex_normal(4096, 4096),)),
    "cholesky": lambda: (jnp.linalg.cholesky, (positive(2048, 2048),)),
    "eigh": lambda: (jnp.linalg.eigvalsh, (positive(1024, 1024),)),
    "leapfrog": lambda: (leapfrog, (f(1000, 25), i(2, 1000).astype(np.float32), f(25) / 9, f(25))),
}
