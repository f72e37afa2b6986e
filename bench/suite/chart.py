"""The README's chart: CPU per warm GET and GETs a second, at three sizes, as SVG."""

from collections.abc import Iterator, Sequence
from html import escape

from . import BenchError
from .metrics import three_digits
from .model import FABRIC_NOTES, SYSTEMS
from .results import Block, Line, Run

_PANELS = {
    "get-256": "256 B, 50 clients, pipeline 16",
    "get-64k": "64 KB, 8 clients",
    "get-4m": "4 MB, 4 clients",
}
_SHOWN = ("stele", "valkey", "redis8", "twemproxy")

_MARGIN, _LABEL_WIDTH, _PANEL_WIDTH, _BAR_WIDTH = 24, 146, 236, 140
_WIDTH = _MARGIN + _LABEL_WIDTH + len(_PANELS) * _PANEL_WIDTH
_STEP, _BAR_HEIGHT = 26, 17
_INK, _FAINT = "#1f2328", "#59636e"
_SERVER, _PROXY, _STELE, _PEER = "#d9622b", "#2f6fdb", "#1f2328", "#afb8c1"


def _text(x: float, y: float, words: str, size: int = 13, fill: str = _INK,
          bold: bool = False) -> str:
    weight = ' font-weight="bold"' if bold else ""
    return (f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{fill}"{weight}>'
            f"{escape(words)}</text>")


def _box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{fill}"/>'


def _parts(line: Line, of_cpu: bool) -> list[tuple[float, str]]:
    if of_cpu:
        server = line.median("server_cpu_us") or 0
        return [(server, _SERVER), (max((line.median("cpu_us") or 0) - server, 0), _PROXY)]
    return [(line.median("rate") or 0, _STELE if line.system == "stele" else _PEER)]


def _band(top: int, panels: dict[str, dict[str, Line]], systems: Sequence[str],
          of_cpu: bool) -> Iterator[str]:
    """A panel a size, each on its own scale from zero."""
    for place, system in enumerate(systems):
        yield _text(_MARGIN, top + 25 + place * _STEP, SYSTEMS[system], bold=system == "stele")
    for column, (row, lines) in enumerate(panels.items()):
        left = _MARGIN + _LABEL_WIDTH + column * _PANEL_WIDTH
        yield _text(left, top, _PANELS[row], size=12, fill=_FAINT)
        yield _box(left - 1, top + 8, 1, len(systems) * _STEP, _PEER)
        bars = {system: _parts(line, of_cpu) for system, line in lines.items()}
        longest = max(sum(value for value, _ in parts) for parts in bars.values())
        for system, parts in bars.items():
            x, y = float(left), top + 12 + systems.index(system) * _STEP
            for value, fill in parts:
                yield _box(x, y, value / longest * _BAR_WIDTH, _BAR_HEIGHT, fill)
                x += value / longest * _BAR_WIDTH
            total = three_digits(sum(value for value, _ in parts))
            yield _text(x + 6, y + 13, f"{total} µs" if of_cpu else total, size=12,
                        bold=system == "stele")


def _shown_lines(block: Block, fabric: str) -> dict[str, Line]:
    return {line.system: line for line in block.lines
            if line.system in _SHOWN and line.fabric in ("", fabric)}


def first_fabric(runs: Sequence[Run]) -> str:
    """The first that the chart's rows were measured on."""
    fabrics = [line.fabric for run in runs for block in run.blocks if block.row in _PANELS
               for line in block.lines_of("stele")]
    if not fabrics:
        raise BenchError(f"the chart needs Stele's figures for one of {', '.join(_PANELS)}")
    return fabrics[0]


def svg(runs: Sequence[Run], fabric: str) -> str:
    blocks = [(run, block) for run in runs for block in run.blocks if block.row in _PANELS]
    chosen = {block.row: (run, _shown_lines(block, fabric)) for run, block in blocks
              if fabric in block.fabrics}
    panels = {row: chosen[row][1] for row in _PANELS if row in chosen}
    systems = [system for system in _SHOWN if any(system in lines for lines in panels.values())]
    sources = [run for run, _ in chosen.values()]

    note = f" ({FABRIC_NOTES[fabric]})" if fabric in FABRIC_NOTES else ""
    title = f"Warm GET on the {fabric} fabric{note}"
    second = 132 + len(systems) * _STEP + 20
    bottom = second + 24 + len(systems) * _STEP + 36
    legend = _WIDTH - 170
    shapes = [
        _box(0, 0, _WIDTH, bottom + 18, "#ffffff"),
        _text(_MARGIN, 34, title, size=17, bold=True),
        _text(_MARGIN, 72, "CPU per GET (less is better)", size=14, bold=True),
        _box(legend, 61, 12, 12, _SERVER), _text(legend + 17, 72, "server"),
        _box(legend + 80, 61, 12, 12, _PROXY), _text(legend + 97, 72, "proxy"),
        *_band(96, panels, systems, of_cpu=True),
        _text(_MARGIN, second, "GETs a second (more is better)", size=14, bold=True),
        *_band(second + 24, panels, systems, of_cpu=False),
        _text(_MARGIN, bottom, max(run.caveat for run in sources) or (
            f"Medians. Near cache off, one proxy thread. {sources[0].conditions['Hardware']}. "
            "Each panel has its own scale."), size=11, fill=_FAINT),
    ]
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 18}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 18}" font-family="Helvetica, Arial, sans-serif" '
        'role="img">', f"<title>{escape(title)}</title>", *shapes, "</svg>\n"])
