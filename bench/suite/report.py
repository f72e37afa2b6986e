"""The full report, as Markdown that is padded so that it reads as well in a terminal."""

import math
import statistics
import textwrap
from collections.abc import Sequence

from .metrics import METRICS, three_digits
from .model import BASELINE, BEST, SYSTEMS, TARGET_FABRIC, Target
from .results import Block, Line, Run, label
from .rows import ROWS
from .verdicts import Verdict, judge

_KEY = """### Key

- A figure is the median of the rounds, and ± is half the range. KB and MB are powers of two.
  A cluster's pauses, errors and lost writes are those of the worst round.
- CPU is user and system time for each request. One-sided is a share of all reads.
- Client busy is the client's share of its core. Near 100% the client sets the rate, and CPU is the
  sharper measure.
- Stele is a server and a one-thread proxy, with the default lease, checksums on and the near cache
  off. "With near cache" has it at its default size. "Alone" is reached directly, as the peers are.
- Under stele-run, the client is started through it and connects to the proxy's TCP port. Bytes on
  rings is the share of the requests' and replies' bytes that the proxy says bypassed the socket.
- Total CPU is the proxy's and the server's. Both sides' adds the client's. All include spinning.
- twemproxy is the sidecar peer. Its mbuf size suits the values: 2 KB, 16 KB or 256 KB.
- The responder reads requests and writes canned replies. It is the ceiling for this client and
  kernel, so no server gets far beyond its ratio in the table of targets.
- Best is the better of Valkey and Redis 8 over TCP, figure by figure. Targets apply to the local
  fabric and to the counts; other fabrics show their ratio with no verdict. A ratio that is within
  the spread of its target can fall on either side of it."""


def table(header: Sequence[str], body: Sequence[Sequence[str]], text_columns: int) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *body)]
    rule = ["-" * width if index < text_columns else "-" * (width - 1) + ":"
            for index, width in enumerate(widths)]
    return "\n".join(
        "| " + " | ".join(cell.ljust(width) if index < text_columns else cell.rjust(width)
                          for index, (cell, width) in enumerate(zip(cells, widths))) + " |"
        for cells in (header, rule, *body))


def _cell(line: Line, metric: str) -> str:
    figure, spread = line.figure(metric), line.spread(metric)
    if figure is None:
        return ""
    text = METRICS[metric].show(figure)
    if spread is not None and not METRICS[metric].is_share and not METRICS[metric].worst_counts:
        text += f" ±{spread:.0%}"
    return text


def _block_table(block: Block) -> str:
    metrics = ROWS[block.row].metrics
    return table(["System", *(METRICS[metric].heading for metric in metrics)], [
        [label(line.system, line.fabric), *(_cell(line, metric) for metric in metrics)]
        for line in block.lines], text_columns=1)


def _describe(target: Target) -> str:
    metric = METRICS[target.metric]
    if target.peers:
        peer = "best" if target.peers == BEST else SYSTEMS[target.peers[0]].partition(" + ")[0]
        name, bound = metric.heading.removesuffix(" µs"), f"{target.bound:.3g}× {peer}"
    else:
        name, bound = metric.heading, f"{target.bound:{'.0%' if metric.is_share else 'g'}}"
    subject = "" if target.system == "stele" else f"{SYSTEMS[target.system]}: "
    return f"{subject}{name} {target.relation} {bound}"


def _figure(verdict: Verdict) -> str:
    if verdict.figure is None or math.isinf(verdict.figure):
        return ""
    if verdict.target.peers:
        return f"{three_digits(verdict.figure)}×"
    return METRICS[verdict.target.metric].show(verdict.figure)


def _by_target(blocks: Sequence[Block]) -> dict[tuple[str, Target], dict[str, Verdict]]:
    """Verdicts by fabric. A later block's replaces an earlier one's."""
    found: dict[tuple[str, Target], dict[str, Verdict]] = {}
    for block in blocks:
        for verdict in judge(block):
            found.setdefault((block.row, verdict.target), {})[verdict.fabric] = verdict
    return found


def _targets(blocks: Sequence[Block]) -> str:
    timed = _by_target([block for block in blocks if not ROWS[block.row].stage.fake_device])
    others = sorted({fabric for each in timed.values() for fabric in each} - {TARGET_FABRIC, ""})
    figures = []
    for (row, target), by_fabric in timed.items():
        judged = by_fabric.get(TARGET_FABRIC) or Verdict(target, "", None, "not measured")
        beside = [f"{_figure(verdict)} {verdict.status}".strip()
                  if (verdict := by_fabric.get(fabric)) else "" for fabric in others]
        ceiling = f"{three_digits(judged.ceiling)}×" if judged.ceiling else ""
        figures.append([row, _describe(target), judged.status, _figure(judged), *beside, ceiling])

    counted = _by_target([block for block in blocks if ROWS[block.row].stage.fake_device])
    counts = [[row, _describe(target), verdict.status, fabric, _figure(verdict)]
              for (row, target), by_fabric in counted.items()
              for fabric, verdict in by_fabric.items()]

    header = ["Row", "Target", "Verdict"]
    tables = [table(header + columns, body, text_columns=3) for columns, body in (
        ([TARGET_FABRIC, *others, "Responder"], figures), (["Fake device", "Count"], counts))
        if body]
    statuses = [cells[2] for cells in figures + counts]
    tally = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    return "\n\n".join(["### Targets", *tables, f"Targets: {tally}."]) if tables else ""


def _paired_ratio(line: Line, baseline: Line, metric: str) -> str:
    """Two turns of one round meet much the same noise, so each round gives a ratio of its own."""
    ratios = [own[metric] / other[metric] for own, other in zip(line.samples, baseline.samples)
              if metric in own and other.get(metric)]
    if not ratios:
        return ""
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"{statistics.median(ratios):.3f}×{spread}"


def _against_baseline(blocks: Sequence[Block]) -> str:
    metrics = ("cpu_us", "proxy_cpu_us", "server_cpu_us", "rate")
    body = [[block.row, line.fabric, *(_paired_ratio(line, baseline, name) for name in metrics)]
            for block in blocks for line in block.lines_of("stele")
            for baseline in block.lines_of(BASELINE) if baseline.fabric == line.fabric]
    if not body:
        return ""
    header = ["Row", "Fabric", *(METRICS[name].heading.removesuffix(" µs") for name in metrics)]
    return "\n\n".join([
        "### Against the baseline",
        "This build over the baseline: the median of the rounds' ratios, and their range.",
        table(header, body, text_columns=2)])


def _conditions(runs: Sequence[Run]) -> str:
    parts = []
    for run in runs:
        rows = {"Rows": ", ".join(block.row for block in run.blocks)} if len(runs) > 1 else {}
        parts.append(table(["Of the run", ""], [
            list(pair) for pair in {**rows, **run.conditions}.items()], text_columns=2))
    return "\n\n".join(["### Conditions", *parts])


def _row_section(block: Block) -> str:
    row = ROWS[block.row]
    if block.skipped:
        return f"### {row.name}\n\n{row.title}. Skipped: {block.skipped}."
    return "\n\n".join(filter(None, [
        f"### {row.name}", f"{row.title}. Client: {block.client}.",
        textwrap.fill(row.notes, 100, break_on_hyphens=False), _block_table(block)]))


def caveats(runs: Sequence[Run]) -> list[str]:
    return [f"**{caveat}**" for caveat in sorted({run.caveat for run in runs}) if caveat]


def markdown(runs: Sequence[Run]) -> str:
    """The conclusions come last, where a terminal leaves them in view."""
    blocks = sorted((block for run in runs for block in run.blocks),
                    key=lambda block: list(ROWS).index(block.row))
    return "\n\n".join(filter(None, [
        _conditions(runs), _KEY, *map(_row_section, blocks), *caveats(runs),
        _against_baseline(blocks), _targets(blocks)])) + "\n"
