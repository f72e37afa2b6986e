"""The results as docs/benchmarks.md gives them: one comparison for each kind of work."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import BenchError
from .metrics import METRICS, three_digits
from .model import BEST, FABRIC_NOTES, LIBRARIES, SYSTEMS
from .report import caveats, table
from .results import Block, Line, Run
from .rows import ROWS
from .verdicts import premises_hold


class Work(NamedTuple):
    words: str
    row: str
    system: str = "stele"


_SMALL_GET = Work("Warm GET, 256 B, 50 clients, pipeline 16", "get-256")
_TYPICAL = (Work("Typical mix, 50 clients", "typical-1"),
            Work("Typical mix, 50 clients, pipeline 16", "typical-16"))
_SETS = (Work("SET, 256 B, 50 clients, pipeline 16", "set-256"),
         Work("SET, 256 B, 50 clients", "set-unpipelined"),
         Work("SET, 256 B, one client", "set-one"),
         Work("SET, 64 KB, 8 clients", "set-64k"),
         Work("SET, 4 MB, 4 clients", "set-4m"))
_TIMED = (
    _SMALL_GET,
    Work("Warm GET, 256 B, one client", "get-one"),
    Work("Warm GET, 64 KB, 8 clients", "get-64k"),
    Work("Warm GET, 4 MB, 4 clients", "get-4m"),
    Work("Warm GET, 4 MB, near cache on", "get-4m", "stele-near"),
    Work("GET of missing keys, 50 clients, pipeline 16", "get-missing"),
    Work("First GET, 256 B, 50 clients, pipeline 16", "first-256"),
    Work("First GET, 4 MB, 4 clients", "first-4m"),
    Work("HMGET, small hashes, 50 clients, pipeline 16", "hmget"),
    *_SETS,
    *_TYPICAL,
    Work("GET then EXPIRE, 50 clients", "sessions"))
_SHARES = (Work("the typical mix", "typical-1"), Work("GET then EXPIRE", "sessions"),
           Work("a full cache", "full-cache"))
_TAILS = (Work("10 MB values are read and written", "tail-large"),
          Work("Overwrites force compaction", "tail-compact"),
          Work("New keys grow the index", "tail-resize"))
_SPACE = ((Work("Bytes that a key takes beyond its name and value", "memory"), "overhead_bytes"),
          (Work("Hit ratio under `allkeys-lru`, when few keys fit", "eviction"), "hit_ratio"))
_COUNTS = ((Work("Reads for a warm GET", "count-reads"), "reads_per_get"),
           (Work("Round trips for a missing key", "count-miss"), "doorbells_per_batch"),
           (Work("Round trips for a first GET", "count-first"), "doorbells_per_batch"),
           (Work("Doorbells for 16 pipelined GETs", "count-reads"), "doorbells_per_batch"),
           (Work("Bytes read for a near-cache hit", "count-near", "stele-near"), "bytes_per_get"),
           (Work("Doorbells for 16 pipelined SETs", "count-writes"), "write_doorbells_per_batch"),
           (Work("TCP bytes for 4,096 SETs", "count-writes"), "tcp_bytes"))
_AGAINST_PEERS = (
    *((Work(f"{library}, 256 B: median µs", f"run-{library}", "stele-run"), "p50_us")
      for library in LIBRARIES),
    (Work("`redis-benchmark -c 1`, 256 B: GETs a second", "run-benchmark", "stele-run"), "rate"),
    (Work("64 KB, 8 clients: GETs a second", "run-64k", "stele-run"), "rate"),
    (Work("4 MB, 4 clients: GETs a second", "run-4m", "stele-run"), "rate"))
_AGAINST_ITSELF = (Work("1,000 GETs a second", "run-paced", "stele-run"),
                   Work("Everything on one core", "run-one-core", "stele-run"),
                   Work("A new connection for each GET", "run-connect", "stele-run"))
_IDLE = Work("An idle connection that has rings", "run-idle", "stele-run")
_COMMANDS = (Work("XADD, `MAXLEN ~ 1000`", "command-xadd"),
             Work("XREADGROUP, one entry", "command-xreadgroup"),
             Work("PFADD, one element", "command-pfadd"),
             Work("GEOSEARCH, about 40 places", "command-geosearch"))
_ENTRY_SPACE = ((Work("Bytes that a stream's entry takes", "command-memory"), "entry_bytes"),)
_SNAPSHOTS = ((Work("Seconds to save", "snapshot-save"), "save_seconds"),
              (Work("The file, MB", "snapshot-save"), "file_mb"),
              (Work("Seconds to load", "snapshot-load"), "load_seconds"),
              (Work("Seconds to save, at 20,000 SETs/s", "snapshot-tail"), "save_seconds"),
              (Work("The SETs' p99.9 meanwhile, µs", "snapshot-tail"), "p999_us"),
              (Work("Extra memory meanwhile, MB", "snapshot-memory"), "extra_mb"))
_OVER_TLS = (Work("256 B, 50 clients, pipeline 16", "tls-256"),
             Work("256 B, 50 clients", "tls-unpipelined"), Work("64 KB, 8 clients", "tls-64k"))
_PATTERN = Work("A key pattern", "acl-pattern", "stele-user")
_FAULTS = (Work("killed", "cluster-kill"), Work("frozen", "cluster-freeze"),
           Work("cut off", "cluster-cut"))
_CHANGES = (Work("A planned handover", "cluster-handover"),
            Work("From three shards to four", "cluster-move"))
_COPIED_SETS = (Work("Pipeline 16", "copies-set"),
                Work("Pipeline 16, with no proxy", "copies-set", "stele-direct"),
                Work("No pipeline", "copies-set-unpipelined"),
                Work("No pipeline, with no proxy", "copies-set-unpipelined", "stele-direct"))
_COPIED_GET = Work("Two copies", "copies-get")
_FILLS = ((Work("Seconds", "cluster-fill"), "fill_seconds"),
          (Work("The primary's extra memory, MB", "cluster-fill"), "extra_mb"),
          (Work("Seconds, at 20,000 SETs/s", "cluster-fill-busy"), "fill_seconds"),
          (Work("Extra memory meanwhile, MB", "cluster-fill-busy"), "extra_mb"))

_CLUSTERS = {"stele": "Stele", "valkey": "Valkey Cluster", "valkey-wait": "With `WAIT 1`"}
_CPU_COLUMNS = {"server_cpu_us": "Server CPU, µs", "cpu_us": "Proxy + server CPU, µs"}
_TIMED_COLUMNS = {"rate": "Requests a second", "p99_us": "p99, µs", **_CPU_COLUMNS}
_TAIL_COLUMNS = {"p50_us": "p50, µs", "p99_us": "p99, µs", "p999_us": "p99.9, µs"}
_SIDE_COLUMNS = {"client_cpu_us": "Client CPU, µs", "cpu_us": "Proxy + server CPU, µs"}
_MORE_IS_BETTER = ("rate", "hit_ratio")


class Measured(NamedTuple):
    """Stele's line, and the block that holds the peers that it took turns with."""

    line: Line
    block: Block


def _by_fabric(blocks: Sequence[Block], work: Work) -> dict[str, Measured]:
    """A later block's line replaces an earlier one's."""
    return {line.fabric: Measured(line, block) for block in blocks if block.row == work.row
            for line in block.lines_of(work.system)}


def _comparison(measured: Measured, metric: str, against: Sequence[str] = BEST) -> str:
    """The larger figure over the smaller, so that a loss is as big a number as an equal win."""
    line, block = measured
    own, show = line.median(metric), METRICS[metric].show
    if own is None:
        return ""
    if not premises_hold(line, block):
        return "the background work fell short"
    peers = block.medians_beside(line, against, metric)
    if len(peers) < len(set(against) & set(ROWS[block.row].systems)):
        return f"{show(own)} (a peer is missing)"
    more_is_better = metric in _MORE_IS_BETTER
    peer = max(peers) if more_is_better else min(peers)
    figures = f"{show(own)} vs {show(peer)}"
    if min(own, peer) <= 0:
        return figures
    factor = three_digits(max(own, peer) / min(own, peer))
    if factor == "1.00":
        return f"level: {figures}"
    won = (own > peer) == more_is_better
    return f"{factor}× better: {figures}" if won else f"**{factor}× worse**: {figures}"


def _compared(corner: str, lines: Mapping[str, Measured], columns: Mapping[str, str],
              against: Sequence[str] = BEST) -> str:
    return _table([corner, *columns.values()], [
        [words, *(_comparison(measured, metric, against) for metric in columns)]
        for words, measured in lines.items()])


def _table(header: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    return table(header, body, text_columns=len(header)) if body else ""


def _on(fabric: str, blocks: Sequence[Block], works: Sequence[Work]) -> dict[str, Measured]:
    return {work.words: measured for work in works
            if (measured := _by_fabric(blocks, work).get(fabric))}


def _one_sided(lines: Mapping[str, Measured]) -> str:
    shares = [f"{share:.1%} in {words}" for words, (line, _) in lines.items()
              if (share := line.median("one_sided"))]
    return f"Reads that are one-sided: {', '.join(shares)}." if shares else ""


def _noise(lines: Mapping[str, Measured]) -> str:
    def usual(metric: str) -> float | None:
        spreads = [spread for line, _ in lines.values()
                   if (spread := line.spread(metric)) is not None]
        return statistics.median(spreads) if spreads else None

    rate, p99 = usual("rate"), usual("p99_us")
    if rate is None or p99 is None:
        return ""
    return (f"Between rounds a rate usually moves by ±{rate:.0%} and a p99 by ±{p99:.0%}, so a "
            "smaller difference may be chance.")


def _space(fabric: str, blocks: Sequence[Block], works: Sequence[tuple[Work, str]],
           corner: str = "Memory") -> str:
    return _table([corner, "Stele vs peer"], [
        [work.words, _comparison(measured, metric)] for work, metric in works
        if (measured := _by_fabric(blocks, work).get(fabric))])


def _counts(blocks: Sequence[Block]) -> str:
    found = [(work.words, {fabric: median for fabric, (line, _) in _by_fabric(blocks, work).items()
                           if (median := line.median(metric)) is not None})
             for work, metric in _COUNTS]
    fabrics = list(dict.fromkeys(fabric for _, counts in found for fabric in counts))
    return _table(["Counted on the fake EFA device, not timed", *(f"`{x}`" for x in fabrics)], [
        [words, *(f"{counts[x]:.3g}" if x in counts else "" for x in fabrics)]
        for words, counts in found if counts])


def _conditions(runs: Sequence[Run]) -> list[str]:
    """Runs under the same conditions share one list."""
    rows: dict[str, list[str]] = {}
    for run in runs:
        facts = "\n".join(f"- {name}: {text}" for name, text in run.conditions.items()
                          if name != "Baseline")
        rows.setdefault(facts, []).extend(block.row for block in run.blocks)
    return [f"- Rows: {', '.join(dict.fromkeys(names))}\n{facts}" if len(rows) > 1 else facts
            for facts, names in rows.items()]


def _named(fabric: str) -> str:
    return f"`{fabric}` ({FABRIC_NOTES[fabric]})" if fabric in FABRIC_NOTES else f"`{fabric}`"


def markdown(runs: Sequence[Run], fabric: str) -> str:
    """All the work on this fabric, and one kind of it on each of the others."""
    blocks = [block for run in runs for block in run.blocks]
    timed = _on(fabric, blocks, _TIMED)
    elsewhere = {_named(other): measured
                 for other, measured in _by_fabric(blocks, _SMALL_GET).items() if other != fabric}
    sections = {
        "Reads and writes": [
            _compared("Work", timed, _TIMED_COLUMNS),
            "\n".join(filter(None, [_noise(timed), _one_sided(_on(fabric, blocks, _SHARES))]))],
        "Writes over the fabric": [
            _compared("Against Stele with `--fabric-writes no`",
                      {words: measured for words, measured in _on(fabric, blocks, _SETS).items()
                       if measured.block.lines_of("stele-tcp")}, _TIMED_COLUMNS, ["stele-tcp"])],
        "Tails and memory": [
            _compared("10,000 small GETs a second, while", _on(fabric, blocks, _TAILS),
                      _TAIL_COLUMNS),
            _space(fabric, blocks, _SPACE)],
        "Other fabrics": [_compared(_SMALL_GET.words, elsewhere, _TIMED_COLUMNS), _counts(blocks)],
        "Conditions": _conditions(runs)}
    parts = [*caveats(runs),
             f"The fabric is {_named(fabric)}.\n"
             "A cell gives how many times better or worse Stele is, then its figure and the "
             f"peer's.\nThe peer is the better of {' and '.join(SYSTEMS[name] for name in BEST)}, "
             "figure by figure; for tails and the hit ratio, Valkey."]
    for heading, contents in sections.items():
        if any(contents):
            parts += [f"### {heading}", *filter(None, contents)]
    return "\n\n".join(parts) + "\n"


def _beside_valkey(runs: Sequence[Run], rows: str) -> tuple[list[Block], str, list[str]]:
    """The runs' blocks, the first fabric among them, and the paragraphs above their tables."""
    blocks = [block for run in runs for block in run.blocks]
    fabric = next((line.fabric for block in blocks for line in block.lines_of("stele")), None)
    if fabric is None:
        raise BenchError(f"the {rows} rows have no figures for stele")
    return blocks, fabric, [
        *caveats(runs),
        f"The fabric is {_named(fabric)}.\n"
        "A cell gives how many times better or worse Stele is, then its figure and Valkey's."]


def commands_markdown(runs: Sequence[Run]) -> str:
    """The command rows, on the first fabric that they were measured on."""
    blocks, fabric, opening = _beside_valkey(runs, "command")
    return "\n\n".join(filter(None, [
        *opening,
        _compared("50 clients, pipeline 16", _on(fabric, blocks, _COMMANDS), _TIMED_COLUMNS),
        _space(fabric, blocks, _ENTRY_SPACE), *_conditions(runs)])) + "\n"


def _pattern(measured: Measured) -> str:
    def change(restricted: str, free: str) -> str:
        costs = [median for system in (restricted, free)
                 for median in measured.block.medians_beside(measured.line, [system], "cpu_us")]
        if len(costs) < 2:
            return "an amount that was not measured"
        return (f"{costs[0] / costs[1] - 1:+.0%} "
                f"({three_digits(costs[0])} vs {three_digits(costs[1])} µs)")

    return (f"{_PATTERN.words} changes the CPU of a warm GET by {change('stele-user', 'stele')}, "
            f"and Valkey's by {change('valkey-user', 'valkey')}.")


def operations_markdown(runs: Sequence[Run]) -> str:
    """The tls, acl and snapshot rows, on the first fabric that they were measured on."""
    blocks, fabric, opening = _beside_valkey(runs, "tls, acl and snapshot")
    return "\n\n".join(filter(None, [
        *opening,
        _space(fabric, blocks, _SNAPSHOTS, "Snapshots of 5M keys of 256 B"),
        _compared("Warm GET over TLS", _on(fabric, blocks, _OVER_TLS), _CPU_COLUMNS),
        *map(_pattern, _on(fabric, blocks, [_PATTERN]).values()), *_conditions(runs)])) + "\n"


def _figure_of(system: str, measured: Measured, metric: str) -> str:
    medians = measured.block.medians_beside(measured.line, [system], metric)
    return METRICS[metric].show(medians[0]) if medians else ""


def _events(corner: str, lines: Mapping[str, Measured], columns: Mapping[str, str]) -> str:
    """Each system's range over the rounds, since a median would hide the one that went wrong."""
    def cell(measured: Measured, system: str, metric: str) -> str:
        values = [value for line in measured.block.lines_of(system)
                  if line.fabric in ("", measured.line.fabric) for value in line.values(metric)]
        ends = (min(values), max(values)) if values else ()
        return " to ".join(dict.fromkeys(map(METRICS[metric].show, ends)))

    return _table([corner, "", *_CLUSTERS.values()], [
        ["" if number else words, heading,
         *(cell(measured, system, metric) for system in _CLUSTERS)]
        for words, measured in lines.items()
        for number, (metric, heading) in enumerate(columns.items())])


def cluster_markdown(runs: Sequence[Run]) -> str:
    """The cluster and copies rows, on the first fabric that they were measured on."""
    blocks, fabric, opening = _beside_valkey(runs, "cluster and copies")
    return "\n\n".join(filter(None, [
        *opening[:-1],
        f"The fabric is {_named(fabric)}.\nA range is from the best round to the worst. A ratio "
        "gives how many times better or worse Stele is, then its figure and the peer's.",
        _events("A primary is", _on(fabric, blocks, _FAULTS), {
            "resume_seconds": "Seconds until writes resume", "lost": "Acknowledged writes lost"}),
        _events("Under writes", _on(fabric, blocks, _CHANGES), {
            "pause_ms": "Longest pause, ms", "errors": "Client errors",
            "lost": "Acknowledged writes lost"}),
        _compared("SET with two copies, against `WAIT 1`", _on(fabric, blocks, _COPIED_SETS),
                  _TIMED_COLUMNS, ["valkey-wait"]),
        _compared("Warm GET, against one copy", _on(fabric, blocks, [_COPIED_GET]),
                  {"server_cpu_us": "Servers' CPU, µs", "proxy_cpu_us": "Proxy CPU, µs",
                   "cpu_us": "Together, µs"}, ["stele-single"]),
        _space(fabric, blocks, _FILLS, "Filling a replica with 1M keys, against Valkey"),
        *(f"`{block.row}` was skipped: {block.skipped}." for block in blocks if block.skipped),
        *_conditions(runs)])) + "\n"


def _idle(measured: Measured) -> str:
    if not premises_hold(*measured):
        return "The idle connection had no rings, so their cost is not known."
    without = _figure_of("stele", measured, "both_busy")
    return (f"{_IDLE.words} costs client, proxy and server together "
            f"{_figure_of('stele-run', measured, 'both_busy')} of a core"
            + (f", against {without} without `stele-run`." if without else "."))


def stele_run_markdown(runs: Sequence[Run]) -> str:
    """The run rows, on the first fabric that they were measured on."""
    blocks = [block for run in runs for block in run.blocks]
    fabric = next((line.fabric for block in blocks for line in block.lines_of("stele-run")), None)
    if fabric is None:
        raise BenchError("the run rows have no figures for stele-run")
    against_peers = _table(
        ["Warm GET", "Under `stele-run`", "Stele without it", "Valkey, Unix socket",
         *_SIDE_COLUMNS.values(), "Bytes on rings"],
        [[work.words, _comparison(measured, metric),
          *(_figure_of(system, measured, metric) for system in ("stele", "valkey-unix")),
          *(_comparison(measured, side) for side in _SIDE_COLUMNS),
          _figure_of("stele-run", measured, "ring_share")]
         for work, metric in _AGAINST_PEERS if (measured := _by_fabric(blocks, work).get(fabric))])
    columns = {"p50_us": "Median, µs", **_SIDE_COLUMNS, "both_cpu_us": "Both sides' CPU, µs"}
    against_itself = _table(
        ["hiredis, 256 B, against Stele without `stele-run`", *columns.values(), "Bytes on rings"],
        [[words, *(_comparison(measured, metric, ["stele"]) for metric in columns),
          _figure_of("stele-run", measured, "ring_share")]
         for words, measured in _on(fabric, blocks, _AGAINST_ITSELF).items()])
    return "\n\n".join(filter(None, [
        *caveats(runs),
        f"The fabric is {_named(fabric)}.\n"
        "A cell gives how many times better or worse Stele under `stele-run` is, then its figure "
        "and the peer's.\nUnless a table names another, the peer is the better of "
        f"{' and '.join(SYSTEMS[name] for name in BEST)} over loopback TCP,\n"
        "with the same client, figure by figure. CPU is for each GET, and includes spinning.",
        against_peers, against_itself, *map(_idle, _on(fabric, blocks, [_IDLE]).values()),
        *_conditions(runs)])) + "\n"
