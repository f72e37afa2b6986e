"""The benchmark behind bench/run. rows.py says what is measured, and runner.py how."""

import sys
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parents[2]


class BenchError(Exception):
    """Something that would make a figure wrong or impossible. It ends the run."""


def say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
