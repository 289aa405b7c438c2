"""JAX's side of eager.rs. Writes one-op programs into a folder, then times a round of calls for each line of input."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

OPS: dict[str, Callable[[Any], Any]] = {
    "add": lambda x: x + x,
    "astype": lambda x: x.astype(jnp.int32),
    "concatenate": lambda x: jnp.concatenate([x, x], 1),
    "exp": jnp.exp,
    "less": lambda x: x < 1,
    "matmul": lambda x: x @ x,
    "slice": lambda x: x[1:, 1:],
    "sum": lambda x: x.sum(1),
    "transpose": jnp.transpose,
}


def main(folder: Path, calls: int) -> None:
    for name, op in OPS.items():
        for side in range(60, 65):
            exported = jax.export.export(jax.jit(op))(jnp.zeros((side, side)))
            (folder / f"{name}.{side}").write_bytes(exported.mlir_module_serialized)
    x = jnp.ones(64)
    print(jax.devices()[0].device_kind, flush=True)
    for _ in sys.stdin:
        times = []
        for _ in range(calls):
            start = time.perf_counter_ns()
            (x + x).block_until_ready()
            times.append(time.perf_counter_ns() - start)
        print(statistics.median_low(times), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
