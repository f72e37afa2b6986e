"""Holds a block's figures against its row's targets."""

import math
import operator
from collections.abc import Iterator
from typing import Literal, NamedTuple

from .model import TARGET_FABRIC, Target
from .results import Block, Line
from .rows import ROWS

_RELATIONS = {"≤": operator.le, "≥": operator.ge, "=": operator.eq, ">": operator.gt}

# "void": a premise of the row failed. "": the fabric has no targets.
Status = Literal["met", "missed", "void", "not measured", ""]


class Verdict(NamedTuple):
    target: Target
    fabric: str
    figure: float | None  # a ratio, if the target has peers
    status: Status
    # The do-nothing responder's ratio for a rate. Where that misses, the client is the limit.
    ceiling: float | None = None


def _figure(target: Target, line: Line, block: Block) -> float | None:
    own = line.figure(target.metric)
    if own is None or not target.peers:
        return own
    peers = block.medians_beside(line, target.peers, target.metric)
    # Beating the one peer that is present says nothing about the better of two.
    if len(peers) < len(target.peers):
        return None
    best = min(peers) if target.relation == "≤" else max(peers)
    return own / best if best else math.inf


def _holds(target: Target, figure: float | None) -> bool:
    return figure is not None and _RELATIONS[target.relation](figure, target.bound)


def premises_hold(line: Line, block: Block) -> bool:
    return all(_holds(each, _figure(each, line, block)) for each in ROWS[block.row].premises)


def judge(block: Block) -> Iterator[Verdict]:
    row = ROWS[block.row]
    for target in row.targets:
        lines = [line for line in block.lines if line.system == target.system]
        if not lines:
            yield Verdict(target, "", None, "not measured")
        ceiling = next((_figure(target, line, block) for line in block.lines
                        if line.system == "responder" and target.metric == "rate"), None)
        for line in lines:
            figure = _figure(target, line, block)
            status: Status
            if figure is None:
                status = "not measured"
            elif not premises_hold(line, block):
                status = "void"
            elif line.fabric == TARGET_FABRIC or row.stage.fake_device:
                status = "met" if _holds(target, figure) else "missed"
            else:
                status = ""
            yield Verdict(target, line.fabric, figure, status, ceiling)
