"""`cmake --install` and the Debian package, each run from elsewhere by a user who is not root.

They come from the build under test or, with STELE_FRESH_CLONE set, from a clone that is built and
then deleted.
"""

import configparser
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from harness import BUILD_DIR, PRELOAD_LIBRARY, SOURCE_DIR, Lab, Node, eventually

NOT_ROOT = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig", "KILL"]
PROGRAMS = ["stele-server", "stele-proxy", "stele-cluster", "stele-doctor", "stele-run"]


def run(*argv: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.fixture(scope="module")
def products() -> Iterator[Path]:
    """A folder that anyone may read, with an install in prefix/ and a .deb."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        build, clone = BUILD_DIR, folder / "clone"
        if os.environ.get("STELE_FRESH_CLONE"):
            run("git", "clone", SOURCE_DIR, clone)
            run("cmake", "--preset", "release", cwd=clone)
            build = clone / "build"
            run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
        elif "STELE_SANITIZE:STRING=\n" not in (build / "CMakeCache.txt").read_text():
            pytest.skip("sanitized programs are not packaged")
        run("cmake", "--install", build, "--prefix", folder / "prefix")
        run("cpack", "-G", "DEB", "-B", folder, cwd=build)
        shutil.rmtree(clone, ignore_errors=True)
        yield folder


def expect_bypass(lab: Lab, user: Sequence[str], prefix: Path, proxy: Node) -> None:
    # These two are copied into images that have none of the package's dependencies.
    for file, libraries in ((prefix / "bin/stele-run", []),
                            (prefix / PRELOAD_LIBRARY, ["libc.so.6"])):
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", file))
        assert [name for name in needed if not name.startswith("ld-linux")] == libraries
    done = lab.run(*user, prefix / "bin/stele-run", "redis-cli", "-h", proxy.ip, "-p", proxy.port,
                   "-r", 100, "CLIENT", "INFO")
    assert (done.returncode, done.stderr) == (0, "")
    assert " bypass=1" in done.stdout


def expect_main_job(lab: Lab, prefix: Path, server_command: Sequence[str | Path],
                    proxy_command: Sequence[str | Path]) -> None:
    user = NOT_ROOT if os.geteuid() == 0 else []
    server_port, proxy_port = lab.free_port(), lab.free_port()
    data = Path(tempfile.mkdtemp(dir=prefix))
    data.chmod(0o777)
    server = lab.node(*user, *server_command, "--port", server_port, "--dir", data,
                      port=server_port)
    proxy = lab.node(*user, *proxy_command, "--port", proxy_port, "--server", server.address,
                     port=proxy_port)
    assert server.status("Uid") != 0 and proxy.status("Uid") != 0
    with proxy.connect() as client:
        assert client("SET", "key", "value") == "OK"
        eventually(lambda: client("GET", "key") == b"value"
                   and client.info("stele").number("one_sided_gets") > 0, "a one-sided GET")
        assert client.info("stele")["fabric"] == "local"
        assert client("EVAL", "return cjson.encode({bit.bor(1, 2)})", 0) == b"[3]"
    expect_bypass(lab, user, prefix, proxy)
    server.restart()
    assert server.ask("GET", "key") == b"value"
    server.stop()


def expect_install_to_run(lab: Lab, prefix: Path) -> None:
    for name in PROGRAMS:
        assert name in run(prefix / "bin" / name, "--version")
    expect_main_job(lab, prefix, [prefix / "bin/stele-server", prefix / "share/stele/server.conf"],
                    [prefix / "bin/stele-proxy", prefix / "share/stele/proxy.conf"])


def unit_command(root: Path, name: str) -> list[str]:
    unit = configparser.ConfigParser()
    unit.read_string((root / f"usr/lib/systemd/system/{name}.service").read_text())
    assert unit["Service"]["User"] == "stele"
    assert unit["Service"]["LimitMEMLOCK"] == "infinity"
    return [f"{root}{word}" if word.startswith("/") else word
            for word in unit["Service"]["ExecStart"].split()]


def expect_package_to_run(lab: Lab, package: Path, root: Path) -> None:
    depends = run("dpkg-deb", "--field", package, "Depends")
    for library in ("libc6", "libfabric1", "libibverbs1", "liblua5.1-0", "lua-cjson"):
        assert library in depends
    run("dpkg-deb", "--extract", package, root)
    assert sorted(os.listdir(root / "usr/bin")) == sorted(PROGRAMS)
    for path in run("dpkg-deb", "--info", package, "conffiles").split():
        assert Path(f"{root}{path}").is_file()
    assert "\ndir /var/lib/stele\n" in (root / "etc/stele/server.conf").read_text()
    unit = root / "usr/lib/systemd/system/stele-server.service"
    assert "\nStateDirectory=stele\n" in unit.read_text()
    for name in PROGRAMS:
        assert "RUNPATH" not in run("readelf", "--dynamic", root / "usr/bin" / name)
    expect_main_job(lab, root / "usr", unit_command(root, "stele-server"),
                    unit_command(root, "stele-proxy"))


# One test, so that parallel workers do not each make the package.
def test_install_and_package_run_elsewhere(products: Path, lab: Lab) -> None:
    expect_install_to_run(lab, products / "prefix")
    [package] = products.glob("*.deb")
    expect_package_to_run(lab, package, products / "unpacked")
