"""The tables and the chart of docs/performance.md."""

import dataclasses
import math
import pathlib
import statistics
from collections.abc import Iterable

from measure import Figures

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "performance.md"


@dataclasses.dataclass
class Row:
    name: str
    xlava: Figures
    iree: Figures | None
    xla: Figures


def rewrite(sections: dict[str, str]) -> None:
    """Replaces the page's sections of these names."""
    page = PAGE.read_text(encoding="utf-8")
    for name, text in sections.items():
        before, opening, rest = page.partition(f"<!-- {name} -->\n")
        page = f"{before}{opening}{text}\n{rest[rest.index('<!-- end -->') :]}"
    PAGE.write_text(page, encoding="utf-8")
    print(f"\nWrote {PAGE}")


def number(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}" if value else "0"


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [heads, ["---"] + ["---:"] * len(heads[1:]), *rows])


def speed(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        peers = [row.iree, row.xla]
        times = [number(it.seconds * 1e3) if it else "failed" for it in [row.xlava, *peers]]
        return [row.name, *times, *(number(it.seconds / row.xlava.seconds) if it else "" for it in peers)]

    means = ["Geometric mean", "", "", ""]
    for ratios in (
        [row.iree.seconds / row.xlava.seconds for row in rows if row.iree],
        [row.xla.seconds / row.xlava.seconds for row in rows],
    ):
        means.append(f"**{number(statistics.geometric_mean(ratios))}**" if ratios else "")
    heads = ["Workload", "xlava, ms", "IREE, ms", "XLA, ms", "Speed against IREE", "Against XLA"]
    return table(heads, [*map(cells, rows), means])


def costs(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        compiling = [number(it.compile_seconds * 1e3) if it else "" for it in (row.xlava, row.iree)]
        return [
            row.name,
            str(row.xlava.dispatches),
            *(f"{it.temp_bytes >> 10:,}" for it in (row.xlava, row.xla)),
            *compiling,
        ]

    sums = [sum(row.xlava.temp_bytes for row in rows), sum(row.xla.temp_bytes for row in rows)]
    heads = ["Workload", "Dispatches", "Temporaries, KiB", "XLA's", "Compiling, ms", "IREE's"]
    return table(heads, [*map(cells, rows), ["Sum", "", *(f"**{it >> 10:,}**" for it in sums), "", ""]])


def chart(rows: list[Row], xla: str) -> str:
    """Each one's time on a logarithmic axis, as SVG."""
    times = [it.seconds * 1e3 for row in rows for it in (row.xlava, row.iree, row.xla) if it]
    low, high = math.floor(math.log10(min(times))), math.ceil(math.log10(max(times)))
    left, width, top, step = 130, 560, 52, 20
    bottom = top + step * len(rows)
    colours = {"xlava": "#d9480f", "IREE": "#1971c2", xla: "#868e96"}

    def x(milliseconds: float) -> float:
        return round(left + width * (math.log10(milliseconds) - low) / (high - low), 1)

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for place, (name, colour) in enumerate(colours.items()):
        parts.append(f'<circle cx="{left + 90 * place}" cy="18" r="5" fill="{colour}"/>')
        parts.append(f'<text x="{left + 90 * place + 10}" y="22">{name}</text>')
    parts.append(f'<text x="{left + width}" y="22" text-anchor="end">Time of a run: left is faster</text>')
    for tick in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x(tick)} {top - 12}V{bottom - 6}" stroke="#dee2e6"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 10}" text-anchor="middle">{tick:g} ms</text>')
    for y, row in zip(range(top, bottom, step), rows, strict=True):
        parts.append(f'<text x="{left - 14}" y="{y + 4}" text-anchor="end">{row.name}</text>')
        parts.append(f'<path d="M{left} {y}h{width}" stroke="#f1f3f5"/>')
        for figures, colour in reversed(list(zip((row.xlava, row.iree, row.xla), colours.values(), strict=True))):
            if figures:
                parts.append(f'<circle cx="{x(figures.seconds * 1e3)}" cy="{y}" r="5" fill="{colour}"/>')
    size = f'width="{left + width + 40}" height="{bottom + 24}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *parts, "</svg>\n"])
