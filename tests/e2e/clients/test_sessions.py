"""Session stores read a key and then extend it on every request, and stay one-sided."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import pytest

from harness import Lab, Stack, count
from harness.cache import node_modules

EXPRESS_PACKAGES = "express@5.3.0", "express-session@1.19.0", "connect-redis@9.0.0", "redis@6.4.0"


def expect_one_sided(lab: Lab, stele: Stack, *argv: str | Path,
                     env: Mapping[str, str] | None = None) -> None:
    requests = count(400)
    assert stele.proxy.ask("CONFIG", "RESETSTAT") == "OK"
    done = lab.run(*argv, requests, env=env)
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")
    info = stele.proxy.info("all")
    assert int(info.fields("cmdstat_expire")["calls"]) > requests / 2
    assert info.number("one_sided_reads") >= 0.9 * requests
    assert float(info["one_sided_share"]) >= 0.9


def test_express_session(lab: Lab, stele: Stack) -> None:
    modules = node_modules(*EXPRESS_PACKAGES)
    if int(lab.run("node", "--version").stdout.lstrip("v").partition(".")[0]) < 20:
        pytest.skip("these libraries need Node.js 20")
    expect_one_sided(lab, stele, "node", Path(__file__).with_name("express_app.js"),
                     f"redis://{stele.proxy.address}", env={"NODE_PATH": str(modules)})


def test_php_sessions(lab: Lab, stele: Stack) -> None:
    if not shutil.which("php") or "redis" not in lab.run("php", "-m").stdout.split():
        pytest.skip("this needs PHP with its redis extension")
    expect_one_sided(lab, stele, "php", Path(__file__).with_name("session.php"),
                     stele.proxy.address)
