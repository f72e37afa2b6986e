"""The servers that people move from."""

from pathlib import Path

from .cache import newer_tool
from .lab import Flag, Lab
from .nodes import Node

PEERS = ("redis-7", "redis-8", "valkey-9")


def start_peer(lab: Lab, name: str, *flags: Flag) -> Node:
    """It saves only when told to, in a folder of its name, and syncs a replica at once."""
    tool = name.split("-")[0] + "-server"
    command = tool if name == "redis-7" else str(newer_tool(tool))
    port = lab.free_port()
    return lab.node(command, "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir",
                    folder_of(lab, name), "--repl-diskless-sync-delay", 0, "--hz", 100, *flags,
                    port=port, env={"LC_ALL": "C"})


def folder_of(lab: Lab, name: str) -> Path:
    (lab.folder / name).mkdir(exist_ok=True)
    return lab.folder / name
