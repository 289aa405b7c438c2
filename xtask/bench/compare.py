"""`cargo xtask bench`: measures every workload and rewrites docs/performance.md, or prints the figures of a few."""

import argparse
import functools
import os
import pathlib
import platform
import re
import tempfile

import jax
import networks
import numpy as np
import report
from measure import Program, attempt, call, timed
from report import Row, number
from workloads import WORKLOADS, lower, transformer_train_step

STEPS = 100_000


def compare(name: str, xlava: str, folder: pathlib.Path, iree_targets: list[str | None]) -> Row:
    program = Program(WORKLOADS[name](), folder)
    tries = [attempt(f"IREE on {name}", functools.partial(program.on_iree, target)) for target in iree_targets]
    iree = min(filter(None, tries), key=lambda figures: figures.seconds, default=None)
    row = Row(name, program.on_xlava(xlava), iree, program.on_xla())
    print(report.speed([row]).splitlines()[2], flush=True)
    return row


def scalar_loops(xlava: str, folder: pathlib.Path) -> str:
    x, counted = np.float32(0.1), functools.partial(networks.logistic_map, steps=STEPS)
    apart = Program((functools.partial(networks.logistic_map, steps=1000), (x,)), folder).on_xlava(
        xlava, "--no-optimize"
    )
    rows = {
        "One dispatch, in a loop with `--no-optimize`": apart.seconds / apart.dispatches,
        f"A step of a {STEPS:,}-step scalar loop": Program((counted, (x,)), folder).on_xlava(xlava).seconds / STEPS,
        "The same, when the count is an argument": (
            Program((networks.logistic_map, (x, np.int32(STEPS))), folder).on_xlava(xlava).seconds / STEPS
        ),
    }
    return report.table(["", "µs"], ([name, number(seconds * 1e6)] for name, seconds in rows.items()))


def scaling(xlava: str, folder: pathlib.Path) -> str:
    def cells(depth: int) -> list[str]:
        text = lower(transformer_train_step(depth)).as_text(dialect="hlo")
        (folder / "deep.hlo").write_text(text)
        command = [xlava, "compile", folder / "deep.hlo", "--target", "nvidia", "--output", folder / "deep.xlava"]
        seconds = min(timed(lambda: call(*command)) for _ in range(3))
        return [f"{depth} layers", f"{text.count(' = '):,}", number(seconds * 1e3), number(seconds * 1e3 / depth)]

    return report.table(["Training step of", "Instructions", "`xlava compile`, ms", "A layer"], map(cells, (12, 120)))


def machine(device: str) -> str:
    cpuinfo = pathlib.Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text() if cpuinfo.exists() else "")
    processor = f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"
    kind = " **It is a software driver, so these figures say little about a GPU.**" if "software" in device else ""
    return f"The device was `{device}`, beside {processor}.{kind} XLA ran on JAX's `{jax.default_backend()}` back end."


def main() -> None:
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    parser.add_argument("--xlava", required=True, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(unknown)}")
    xlava = arguments.xlava
    device = call(xlava, "devices").splitlines()[0].split(maxsplit=1)[1]
    # IREE's faster target counts.
    iree_targets: list[str | None] = [None, "llvmpipe"] if "llvmpipe" in device else [None]

    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        rows = [compare(name, xlava, folder, iree_targets) for name in arguments.names or WORKLOADS]
        sections = {"speed": f"{machine(device)}\n\n{report.speed(rows)}", "costs": report.costs(rows)}
        if not arguments.names:
            sections |= {"loops": scalar_loops(xlava, folder), "scaling": scaling(xlava, folder)}
    print("", *sections.values(), sep="\n\n")
    if not arguments.names:
        report.PAGE.with_suffix(".svg").write_text(report.chart(rows, f"XLA, {jax.default_backend()}"))
        report.rewrite(sections)


if __name__ == "__main__":
    main()
