"""`cargo xtask bench --jax`: times workloads as JAX runs them, on xlava and on XLA, with their first calls."""

import argparse
import dataclasses
import statistics

import everyday
import jax
import large
import numpy as np
import report
import workloads
from measure import timed
from networks import Tree
from report import number
from workloads import Workload

FEWEST_RUNS = 3
MOST_RUNS = 200
SECONDS_OF_RUNS = 0.5


@dataclasses.dataclass
class Times:
    seconds: float
    # With all of the compiler's and the driver's work.
    first_seconds: float


@dataclasses.dataclass
class Row:
    name: str
    xlava: Times
    xla: Times

    def speed(self) -> float:
        return self.xla.seconds / self.xlava.seconds

    def first_speed(self) -> float:
        return self.xla.first_seconds / self.xlava.first_seconds


def measure(workload: Workload, device: Tree) -> tuple[Times, list[Tree]]:
    function, arguments = workload
    resident = jax.block_until_ready(jax.device_put(arguments, device))
    jitted = jax.jit(function)

    def run() -> Tree:
        return jax.block_until_ready(jitted(*resident))

    # Both devices would share the tracing, so neither is charged for it.
    jitted.trace(*resident)
    first_seconds = timed(run)
    times: list[float] = []
    while len(times) < FEWEST_RUNS or (sum(times) < SECONDS_OF_RUNS and len(times) < MOST_RUNS):
        times.append(timed(run))
    return Times(statistics.median(times), first_seconds), [np.asarray(result) for result in jax.tree.leaves(run())]


def agree(got: Tree, want: Tree) -> bool:
    if want.dtype.kind in "biu":
        return bool(np.array_equal(got, want))
    bound = 3e-2 if want.dtype.itemsize < 4 else 2e-3
    got, want = got.astype(np.complex128), want.astype(np.complex128)
    return bool(got.shape == want.shape and np.linalg.norm(got - want) <= bound * np.linalg.norm(want))


def compare(name: str, workload: Workload, device: Tree, peer: Tree) -> Row:
    xla, expected = measure(workload, peer)
    xlava, results = measure(workload, device)
    if not all(agree(got, want) for got, want in zip(results, expected, strict=True)):
        raise SystemExit(f"{name}: xlava's results are not XLA's")
    row = Row(name, xlava, xla)
    print(" | ".join(cells(row)), flush=True)
    return row


def cells(row: Row) -> list[str]:
    run = [row.xlava.seconds * 1e3, row.xla.seconds * 1e3, row.speed()]
    first = [row.xlava.first_seconds, row.xla.first_seconds, row.first_speed()]
    return [row.name, *map(number, run + first)]


def section(rows: list[Row], device: Tree, peer: Tree) -> str:
    speed = statistics.geometric_mean(row.speed() for row in rows)
    first_speed = statistics.geometric_mean(row.first_speed() for row in rows)
    means = ["Geometric mean", "", "", f"**{number(speed)}**", "", "", f"**{number(first_speed)}**"]
    heads = ["Workload", "xlava, ms", "XLA, ms", "Speed against XLA", "First call, s", "XLA's", "Its speed"]
    worst = min(rows, key=Row.speed)
    return (
        f"xlava ran on `{device.device_kind}`, and XLA on `{peer.device_kind}`. "
        f"The worst is {worst.name}, at {number(worst.speed())}.\n\n{report.table(heads, [*map(cells, rows), means])}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="cargo xtask bench --jax", description=__doc__)
    parser.add_argument("--large", action="store_true", help="add the workloads that fill a GPU")
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help="measure only these, and write nothing")
    arguments = parser.parse_args()
    makers = workloads.WORKLOADS | everyday.WORKLOADS
    if arguments.large:
        makers |= {f"large/{name}": make for name, make in large.WORKLOADS.items()}
    if unknown := set(arguments.names) - set(makers):
        parser.error(f"no such workload: {', '.join(unknown)}; there are {', '.join(makers)}")
    device = jax.devices("vulkan")[0]
    try:
        peer = jax.devices("cuda")[0]
    except RuntimeError:
        peer = jax.devices("cpu")[0]

    rows = [compare(name, makers[name](), device, peer) for name in arguments.names or makers]
    text = section(rows, device, peer)
    print(f"\n{text}")
    if not arguments.names:
        report.rewrite({"jax": text})


if __name__ == "__main__":
    main()
