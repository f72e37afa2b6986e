"""Job queues run, retry and delay jobs at the proxy, and get their results back."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from harness import Lab, Proxy, Stack
from harness.cache import node_modules

HERE = Path(__file__).parent
NODE_PACKAGES = "bullmq@6.9.0", "bull@4.16.5", "ioredis@6.2.0"


def run_python(lab: Lab, library: str, program: str, proxy: Proxy, *words: str) -> None:
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    done = lab.run(sys.executable, "-B", HERE / program, f"redis://{proxy.address}/1", *words,
                   timeout=60)
    assert done.returncode == 0 and done.stdout.endswith("done\n")


@pytest.mark.parametrize("library", ["bullmq", "bull"])
def test_node_queues(lab: Lab, stele: Stack, library: str) -> None:
    modules = node_modules(*NODE_PACKAGES)
    if int(lab.run("node", "--version").stdout.lstrip("v").partition(".")[0]) < 20:
        pytest.skip("these libraries need Node.js 20")
    done = lab.run("node", HERE / "node_queue.js", library, stele.proxy.ip, stele.proxy.port,
                   env={"NODE_PATH": str(modules)}, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")


def test_rq(lab: Lab, stele: Stack) -> None:
    run_python(lab, "rq", "rq_jobs.py", stele.proxy)


def test_celery(lab: Lab, stele: Stack) -> None:
    run_python(lab, "celery", "celery_tasks.py", stele.proxy)


def test_celery_on_two_shards(lab: Lab) -> None:
    servers = [lab.server("--slots", slots) for slots in ("0-8191", "8192-16383")]
    proxy = lab.proxy(servers)
    proxy.wait_attached()
    run_python(lab, "celery", "celery_tasks.py", proxy, "sharded")
    for server in servers:
        assert server.connect().batch(["SELECT 1", "KEYS celery-task-meta-*"])[-1]
