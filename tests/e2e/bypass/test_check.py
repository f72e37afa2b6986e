"""stele-run --check says whether a program can use the bypass, and if not, why."""

import os
import shutil
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import BUILD_DIR, PRELOAD_LIBRARY, Host, Lab, Stack, program
from harness.compiler import compile_program

# So that only the program stands in the way.
pytestmark = pytest.mark.usefixtures("stele")

CLIENT = Path(__file__).with_name("round_trips.cc")
TRUE = Path("/bin/true").read_bytes()
NOBODY = 65534


def executable(path: Path, content: str | bytes) -> Path:
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(0o755)
    return path


def refusal(lab: Lab, *command: str | Path, host: Host | None = None) -> str:
    done = lab.run(program("stele-run"), "--check", *command, host=host)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.endswith("the bypass is ruled out, so the command was not run\n")
    return done.stderr


def patched(offset: int, form: str, value: int) -> bytes:
    content = bytearray(TRUE)
    struct.pack_into(form, content, offset, value)
    return bytes(content)


def test_a_program_that_can_is_run_with_the_log(lab: Lab, stele: Stack) -> None:
    done = lab.run(program("stele-run"), "--check", "sh", "-c", "echo $STELE_RUN_LOG; exit 7")
    assert (done.returncode, done.stdout) == (7, "1\n")
    assert f"{shutil.which('sh')} can load the library\n" in done.stderr
    assert done.stderr.count(f"a proxy offers the bypass at {stele.proxy.address}\n") == 1


def test_the_log_reports_a_connection(lab: Lab, stele: Stack) -> None:
    done = lab.run(program("stele-run"), "--check", "redis-cli", "-h", stele.proxy.ip, "-p",
                   stele.proxy.port, "-r", 100, "PING")
    assert (done.returncode, done.stdout) == (0, "PONG\n" * 100)
    _, _, logged = done.stderr.partition("each busy connection\n")
    assert len(logged.splitlines()) == 1


def test_a_proxy_elsewhere_or_without_the_bypass_is_not_listed(lab: Lab, stele: Stack) -> None:
    host = lab.network.add_host()
    assert "no proxy offers the bypass in this network namespace" in refusal(lab, "true", host=host)
    proxy = lab.proxy(f"127.0.0.1:{lab.free_port()}", "--bypass", "no", host=host, wait=False)
    proxy.wait_listening()
    assert "has --bypass no" in refusal(lab, "true", host=host)


@pytest.mark.parametrize("flag,cause", [
    ("-static", "is linked statically"),
    ("-static-pie", "is linked statically"),
    ("-Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1", "is linked with musl"),
])
def test_a_program_that_is_not_on_glibcs_loader(lab: Lab, flag: str, cause: str) -> None:
    client = compile_program(lab, CLIENT, flag)
    assert f"{client} {cause}" in refusal(lab, client)


def test_a_go_program(lab: Lab) -> None:
    if not (exporter := shutil.which("prometheus-redis-exporter")):
        pytest.skip("prometheus-redis-exporter is not installed")
    assert f"{exporter} is a Go program" in refusal(lab, "prometheus-redis-exporter", "-version")


@pytest.mark.parametrize("line", [
    "{foreign}", " {foreign} -x", "{folder}/inner", "/usr/bin/env {foreign}",
    "/usr/bin/env -S -u OTHER NAME=value PATH=/nowhere:{folder} foreign -x",
])
def test_interpreters_are_followed(lab: Lab, line: str) -> None:
    foreign = executable(lab.folder / "foreign", patched(18, "H", 0xfffe))
    executable(lab.folder / "inner", f"#!{foreign}\n")
    script = executable(lab.folder / "script",
                        f"#!{line.format(foreign=foreign, folder=lab.folder)}\n")
    said = refusal(lab, script)
    assert f"{script} runs " in said and f"{foreign} is built for another architecture" in said


def test_a_script_that_can_is_run(lab: Lab) -> None:
    script = executable(lab.folder / "script", '#!/usr/bin/env sh\necho "$1"\n')
    done = lab.run(program("stele-run"), "--check", "script", "ran",
                   env={"PATH": f":{os.environ['PATH']}"})
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert f"./{script.name} runs /usr/bin/env\n" in done.stderr


@pytest.mark.parametrize("options", ["-i", "-u LD_PRELOAD", "LD_PRELOAD=libm.so.6"])
def test_env_that_loses_the_library(lab: Lab, options: str) -> None:
    assert "drop or replace LD_PRELOAD" in refusal(lab, "env", *options.split(), "true")


BAD_FILES: dict[str, tuple[str | bytes, str]] = {
    "empty": ("", "is neither an ELF program nor a script"),
    "text": ("echo ran\n", "is neither an ELF program nor a script"),
    "no interpreter": ("#! \n", "names no interpreter"),
    "missing interpreter": ("#!/no/such\n", "/no/such cannot be run: No such file"),
    "DOS line end": ("#!/bin/sh\r\n", "carriage return"),
    "its own interpreter": ("#!./bad\n", "has too many interpreters"),
    "cut in the header": (TRUE[:20], "truncated or damaged ELF file: cannot read its header"),
    "cut in the segments": (TRUE[:100], "cannot read its program headers"),
    "cut in the middle": (TRUE[:len(TRUE) // 2], "cannot read its section headers"),
    "32 bits": (patched(4, "B", 1), "another architecture"),
    "object file": (patched(16, "H", 1), "is an ELF file, but not a program"),
    "wild offset": (patched(32, "Q", 2**64 - 1), "cannot read its program headers"),
    "wild count": (patched(56, "H", 0xffff), "cannot read its program headers"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file(lab: Lab, name: str) -> None:
    content, message = BAD_FILES[name]
    assert message in refusal(lab, executable(lab.folder / "bad", content))


def test_what_cannot_be_run(lab: Lab) -> None:
    (lab.folder / "plain").touch()
    os.mkfifo(lab.folder / "pipe", 0o755)
    assert "no-such-command is not found in PATH" in refusal(lab, "no-such-command")
    assert "./plain cannot be run: Permission denied" in refusal(lab, "./plain")
    assert "./pipe is not a regular file" in refusal(lab, "./pipe")


@pytest.mark.parametrize("cause", ["is setuid", "is setgid", "has file capabilities"])
def test_a_program_that_gains_privilege(lab: Lab, cause: str) -> None:
    if os.geteuid() != 0 or "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        pytest.skip("this needs root, and programs that may gain privilege")
    grants: dict[str, Callable[[Path], object]] = {
        "is setuid": lambda file: file.chmod(0o4755),
        "is setgid": lambda file: file.chmod(0o2755),
        "has file capabilities": lambda file: lab.run("setcap", "cap_net_bind_service+ep", file),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if os.statvfs(folder).f_flag & os.ST_NOSUID:
            pytest.skip("the temporary folder is mounted nosuid")
        folder.chmod(0o755)
        assert lab.run("env", "-C", BUILD_DIR, "cp", "--parents", "bin/stele-run", PRELOAD_LIBRARY,
                       folder).returncode == 0
        command = folder / "bin/stele-run", "--check", executable(folder / "true", TRUE)
        grants[cause](folder / "true")
        as_other = lab.run("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                           *command)
        as_owner = lab.run(*command)
    assert as_other.returncode == 1
    assert f"{cause}, so the loader ignores LD_PRELOAD" in as_other.stderr
    assert as_owner.returncode == 0
