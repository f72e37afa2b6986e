"""stele-run adds the library to the environment, and then is the command."""

import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD_DIR, PRELOAD_LIBRARY, Lab, eventually, program

LIBRARY = BUILD_DIR / PRELOAD_LIBRARY


def copy_of_launcher(prefix: Path, with_library: bool = True) -> Path:
    for file in [Path("bin/stele-run"), *([PRELOAD_LIBRARY] if with_library else [])]:
        (prefix / file).parent.mkdir(parents=True)
        shutil.copy(BUILD_DIR / file, prefix / file)
    return prefix / "bin/stele-run"


def test_arguments_input_output_and_status_are_the_commands(lab: Lab) -> None:
    done = lab.run(program("stele-run"), "sh", "-c", 'cat; printf "[%s]" "$@"; exit 42', "sh",
                   "--help", "", "two words", "--", stdin="input ")
    assert (done.returncode, done.stdout, done.stderr) == (42, "input [--help][][two words][--]",
                                                           "")


def test_the_command_keeps_the_pid_and_gets_the_signals(lab: Lab) -> None:
    process = lab.spawn(program("stele-run"), "sleep", 600)
    proc = Path(f"/proc/{process.pid}")
    eventually(lambda: (proc / "comm").read_text() == "sleep\n"
               and str(LIBRARY) in (proc / "maps").read_text(), "sleep has loaded the library")
    process.signal(signal.SIGUSR1)
    assert process.wait() == -signal.SIGUSR1


@pytest.mark.parametrize("before,after", [
    ("", "{library}"),
    ("libm.so.6", "libm.so.6:{library}"),
    ("{library}", "{library}"),
    ("libm.so.6 {library}:libdl.so.2", "libm.so.6 {library}:libdl.so.2"),
])
def test_the_library_joins_ld_preload_once(lab: Lab, before: str, after: str) -> None:
    done = lab.run(program("stele-run"), "printenv", "LD_PRELOAD",
                   env={"LD_PRELOAD": before.format(library=LIBRARY)})
    assert (done.stdout, done.stderr) == (after.format(library=LIBRARY) + "\n", "")


def test_a_copy_uses_its_own_library_even_through_a_link(lab: Lab) -> None:
    link = lab.folder / "link"
    link.symlink_to(copy_of_launcher(lab.folder / "copy"))
    done = lab.run(link, "printenv", "LD_PRELOAD")
    assert (done.stdout, done.stderr) == (f"{lab.folder / 'copy' / PRELOAD_LIBRARY}\n", "")


def test_a_missing_library_is_named(lab: Lab) -> None:
    done = lab.run(copy_of_launcher(lab.folder, with_library=False), "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert f"{lab.folder / PRELOAD_LIBRARY}: No such file" in done.stderr


@pytest.mark.parametrize("folder", ["two words", "a:b"])
def test_a_path_that_ld_preload_cannot_hold_is_refused(lab: Lab, folder: str) -> None:
    done = lab.run(copy_of_launcher(lab.folder / folder), "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert "no space or colon" in done.stderr


@pytest.mark.parametrize("arguments,status,message", [
    ([], 125, "no command is given; see --help"),
    (["--check", "--"], 125, "no command is given; see --help"),
    (["--fast", "true"], 125, "unknown option --fast; see --help"),
    (["./plain"], 126, "cannot run './plain': Permission denied"),
    (["no-such-command"], 127, "cannot run 'no-such-command': No such file or directory"),
    (["--", "--help"], 127, "cannot run '--help': No such file or directory"),
])
def test_failures_have_the_statuses_of_env(lab: Lab, arguments: list[str], status: int,
                                           message: str) -> None:
    (lab.folder / "plain").touch()
    done = lab.run(program("stele-run"), *arguments)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", f"stele-run: {message}\n")


def test_help_and_version_need_no_library(lab: Lab) -> None:
    launcher = copy_of_launcher(lab.folder, with_library=False)
    usage, version = lab.run(launcher, "--help"), lab.run(launcher, "--version")
    assert (usage.returncode, version.returncode) == (0, 0)
    assert "Usage: stele-run [--check] [--] COMMAND [ARG...]" in usage.stdout
    release = lab.run(program("stele-doctor"), "--version").stdout.split()[1]
    assert version.stdout == f"stele-run {release}\n"
