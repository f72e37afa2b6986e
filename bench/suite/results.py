"""What a run has measured, as it is kept in JSON. Only samples are kept; the rest is derived."""

import json
import statistics
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import BenchError
from .metrics import METRICS
from .model import PROXIED, SYSTEMS
from .rows import ROWS

Sample = dict[str, float]


def label(system: str, fabric: str) -> str:
    return f"{SYSTEMS[system]} ({fabric})" if system in PROXIED else SYSTEMS[system]


@dataclass(frozen=True)
class Line:
    """One system's samples for a row, one a round."""

    system: str
    fabric: str
    samples: list[Sample]

    def values(self, metric: str) -> list[float]:
        return [sample[metric] for sample in self.samples if metric in sample]

    def median(self, metric: str) -> float | None:
        return statistics.median(values) if (values := self.values(metric)) else None

    def figure(self, metric: str) -> float | None:
        """What stands for the rounds: their median, or the worst where each of them counts."""
        if METRICS[metric].worst_counts:
            return max(self.values(metric), default=None)
        return self.median(metric)

    def spread(self, metric: str) -> float | None:
        """Half the range, as a share of the median."""
        median, values = self.median(metric), self.values(metric)
        return (max(values) - min(values)) / 2 / abs(median) if median and values[1:] else None


@dataclass(frozen=True)
class Block:
    """One row as one run measured it. Ratios are taken within a block, never across two."""

    row: str
    client: str
    lines: list[Line]
    skipped: str = ""

    @property
    def fabrics(self) -> set[str]:
        return {line.fabric for line in self.lines if line.fabric}

    def lines_of(self, *systems: str) -> list[Line]:
        return [line for line in self.lines if line.system in systems]

    def medians_beside(self, line: Line, systems: Sequence[str], metric: str) -> list[float]:
        """Those of these systems, on the line's own fabric where they have one."""
        return [median for peer in self.lines_of(*systems) if peer.fabric in ("", line.fabric)
                if (median := peer.median(metric)) is not None]


@dataclass(frozen=True)
class Run:
    conditions: dict[str, str]  # hardware, versions and settings, as they are printed
    caveat: str  # why the figures are not the ones that the rows describe, if they are not
    blocks: list[Block] = field(default_factory=list)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(path.name + ".new")
        draft.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n", "utf-8")
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> "Run":
        try:
            run = json.loads(path.read_text("utf-8"))
            return Run(dict(run["conditions"]), run["caveat"], [
                Block(ROWS[block["row"]].name, block["client"],
                      [Line(**line) for line in block["lines"]], block["skipped"])
                for block in run["blocks"]])
        except (ValueError, KeyError, TypeError) as error:
            raise BenchError(f"{path} is not a result file of bench/run: {error!r}") from error


def only(runs: Sequence[Run], rows: Collection[str]) -> list[Run]:
    return [Run(run.conditions, run.caveat, blocks) for run in runs
            if (blocks := [block for block in run.blocks if block.row in rows])]


def latest(runs: Sequence[Run]) -> list[Run]:
    """Drops each block whose row later runs measured on all the same fabrics."""
    kept: list[Run] = []
    measured: dict[str, set[str]] = {}
    for run in reversed(runs):
        blocks = [block for block in run.blocks
                  if block.row not in measured or not block.fabrics <= measured[block.row]]
        for block in blocks:
            measured.setdefault(block.row, set()).update(block.fabrics)
        if blocks:
            kept.insert(0, Run(run.conditions, run.caveat, blocks))
    return kept
