"""Small programs that a test builds for itself, because how they are linked is what it tests."""

from pathlib import Path

from .lab import Lab


def compile_program(lab: Lab, source: Path, *flags: str) -> Path:
    output = lab.folder / source.stem
    done = lab.run("g++", "-std=c++20", "-Wall", "-Wextra", "-Werror", *flags, source, "-o", output)
    assert done.returncode == 0, done.stderr
    return output
