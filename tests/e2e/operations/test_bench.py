"""bench/run on tiny loads. These tests check what it counts and how it judges, never a timing."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from harness import BUILD_DIR, NONE, SOURCE_DIR, Lab, eventually, program
from harness.cache import node_modules

Done = subprocess.CompletedProcess[str]


def bench(lab: Lab, *flags: str | Path, password: str = "", cache: Path | None = None) -> Done:
    return lab.run(sys.executable, SOURCE_DIR / "bench/run", *flags,
                   env={"REDISCLI_AUTH": password} | (
                       {"XDG_CACHE_HOME": str(cache)} if cache else {}))


def trial(lab: Lab, *flags: str, password: str = "", cache: Path | None = None) -> Done:
    return bench(lab, "--build-dir", BUILD_DIR, "--json", "run.json", "--rounds", "1",
                 "--seconds", "0.02", "--scale", "0.002", *flags, password=password, cache=cache)


def stand_in_for_valkey(lab: Lab) -> None:
    """Puts the distribution's Redis in the lab's cache, so that the benchmark fetches nothing."""
    valkey = lab.folder / "stele-bench/valkey/bin/valkey-server"
    valkey.parent.mkdir(parents=True)
    valkey.write_text('#!/bin/sh\nexec redis-server "$@"\n')
    valkey.chmod(0o755)


def samples(lab: Lab) -> dict[tuple[str, str], dict[str, float]]:
    blocks = json.loads((lab.folder / "run.json").read_text())["blocks"]
    return {(block["row"], line["system"]): line["samples"][0]
            for block in blocks for line in block["lines"]}


def table_rows(text: str, heading: str) -> list[list[str]]:
    """The cells of the tables between this heading and the next."""
    lines = text.partition(f"### {heading}\n")[2].partition("\n#")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line]


def verdicts(output: str) -> dict[str, list[str]]:
    """The table of targets: the cells after each target's text."""
    return {row[1]: row[2:] for row in table_rows(output, "Targets")}


def saved(lab: Lab, name: str, row: str, lines: dict[str, list[dict[str, float]]]) -> Path:
    """A result file with made-up samples, by "system" or "system fabric"."""
    block: dict[str, Any] = {"row": row, "client": "stele-load", "skipped": "", "lines": [
        {"system": key.partition(" ")[0], "fabric": key.partition(" ")[2], "samples": rounds}
        for key, rounds in lines.items()]}
    path = lab.folder / name
    path.write_text(json.dumps({"conditions": {"Hardware": "none"}, "caveat": "",
                                "blocks": [block]}))
    return path


def published(lab: Lab, *files: Path) -> str:
    """What --publish makes of these results."""
    page = lab.folder / "benchmarks.md"
    page.write_text("<!-- results: begin -->\n<!-- results: end -->\n"
                    "<!-- commands: begin -->\n<!-- commands: end -->\n"
                    "<!-- operations: begin -->\n<!-- operations: end -->\n"
                    "<!-- cluster: begin -->\n<!-- cluster: end -->\n"
                    "<!-- stele-run: begin -->\n<!-- stele-run: end -->\n")
    done = bench(lab, "--publish", *files, "--docs-dir", lab.folder)
    assert done.returncode == 0, done.stderr
    return page.read_text()


def test_a_trial_is_measured_saved_and_published(lab: Lab) -> None:
    done = trial(lab, "--rows", "get-256,get-one", "--systems", "stele,redis,responder")
    assert done.returncode == 0, done.stderr
    assert "A trial, not a measurement" in done.stdout
    found = samples(lab)
    assert set(found) == {(row, system) for row in ("get-256", "get-one")
                          for system in ("stele", "redis", "responder")}
    for row in ("get-256", "get-one"):
        stele = found[row, "stele"]
        assert stele.get("one_sided_gets", 0) + stele.get("fallback_gets", 0) == stele["requests"]
        assert "proxy_cpu_us" in stele and "proxy_cpu_us" not in found[row, "redis"]
    assert verdicts(done.stdout)["p50 ≤ 1.05× best"][0] == "not measured"

    page = Path(shutil.copy(SOURCE_DIR / "docs/benchmarks.md", lab.folder))
    method = page.read_text().partition("<!-- results: end -->")[2]
    for _ in range(2):
        assert bench(lab, "--publish", "run.json", "--docs-dir", lab.folder).returncode == 0
    assert page.read_text().count("256 B, one client") == 1 and page.read_text().endswith(method)
    assert "A trial" in page.read_text() and "The fabric is `local`" in page.read_text()
    assert done.stdout.count("### get-one") == 1
    assert bench(lab, "--show", "run.json").stdout == done.stdout
    chart = "".join(ElementTree.parse(lab.folder / "benchmarks.svg").getroot().itertext())
    assert "local fabric" in chart and "A trial" in chart


def test_the_command_rows_are_measured_and_published_apart(lab: Lab) -> None:
    stand_in_for_valkey(lab)
    done = trial(lab, "--rows", "command", "--systems", "stele,valkey", cache=lab.folder)
    assert done.returncode == 0, done.stderr
    found = samples(lab)
    for system in "stele", "valkey":
        for name in "xadd", "xreadgroup", "pfadd", "geosearch":
            assert found[f"command-{name}", system]["server_cpu_us"] > 0
        assert found["command-xreadgroup", system]["requests"] == 600
        assert "entry_bytes" in found["command-memory", system]
    assert verdicts(done.stdout)["server CPU ≤ 1.2× Valkey"][0] in ("met", "missed")
    results, _, commands = published(lab, lab.folder / "run.json").partition("<!-- commands: begin")
    assert "|" not in results and "a peer is missing" not in commands
    assert all(f"| {work}" in commands for work in ("XADD", "XREADGROUP", "PFADD", "GEO", "Bytes"))


def test_tls_and_a_user_are_measured(lab: Lab) -> None:
    stand_in_for_valkey(lab)
    done = trial(lab, "--rows", "tls-256,acl", "--systems", "stele,stele-user,valkey",
                 cache=lab.folder)
    assert done.returncode == 0, done.stderr
    found = samples(lab)
    assert found["tls-256", "valkey"]["requests"] > 0
    assert verdicts(done.stdout)["total CPU ≤ 1× Valkey"][0] in ("met", "missed")
    for sample in found["tls-256", "stele"], found["acl-pattern", "stele-user"]:
        gets = sample.get("one_sided_gets", 0) + sample.get("fallback_gets", 0)
        assert gets == sample["requests"]


def test_snapshots_are_measured(lab: Lab) -> None:
    stand_in_for_valkey(lab)
    done = trial(lab, "--rows", "snapshot", "--systems", "stele,valkey", cache=lab.folder)
    assert done.returncode == 0, done.stderr
    found = samples(lab)
    # The values compress, but not to nothing.
    assert 0.5 < found["snapshot-save", "valkey"]["file_mb"] * 2**20 / (10_000 * (16 + 256)) < 0.9
    assert found["snapshot-tail", "valkey"]["requests"] > 0
    assert "extra_mb" in found["snapshot-memory", "valkey"]
    assert found["snapshot-load", "valkey"]["keys"] == 10_000


def test_snapshots_and_users_are_judged_and_published_apart(lab: Lab) -> None:
    files = (
        saved(lab, "save.json", "snapshot-save", {
            "stele local": [{"save_seconds": 6}], "valkey": [{"save_seconds": 4}]}),
        saved(lab, "tail.json", "snapshot-tail", {
            "stele local": [{"p999_us": 1, "rate": 10}], "valkey": [{"p999_us": 2, "rate": 20}]}),
        saved(lab, "memory.json", "snapshot-memory", {
            "stele local": [{"extra_mb": 50, "rate": 20}],
            "valkey": [{"extra_mb": 200, "rate": 20}]}),
        saved(lab, "acl.json", "acl-pattern", {
            "stele local": [{"cpu_us": 1}], "stele-user local": [{"cpu_us": 1.1}],
            "valkey": [{"cpu_us": 2}], "valkey-user": [{"cpu_us": 2.5}]}))
    table = verdicts(bench(lab, "--show", *files).stdout)
    assert table["seconds to save ≤ 1× Valkey"][:2] == ["missed", "1.50×"]
    assert table["p99.9 ≤ 1× Valkey"][0] == "void"
    assert table["extra MB ≤ 1× Valkey"][:2] == ["met", "0.250×"]
    assert table["Stele with a key pattern: total CPU ≤ 1.15× Stele"][:2] == ["met", "1.10×"]
    before, _, page = published(lab, *files).partition("<!-- operations: begin")
    assert "|" not in before and "**1.50× worse**: 6.00 vs 4.00" in page
    assert "by +10% (1.10 vs 1.00 µs), and Valkey's by +25%" in page


def test_writes_that_a_cut_loses_are_counted(lab: Lab) -> None:
    stand_in_for_valkey(lab)
    done = trial(lab, "--rows", "cluster-cut", "--systems", "stele,valkey", cache=lab.folder)
    assert done.returncode == 0, done.stderr
    if "skipped: it needs root" in done.stderr:
        pytest.skip("cutting a network needs privilege")
    stele, valkey = (samples(lab)["cluster-cut", system] for system in ("stele", "valkey"))
    assert 0 < valkey["lost"] < valkey["acknowledged"]
    assert stele["lost"] == 0 < stele["acknowledged"]


def test_a_move_and_a_replicas_fill_are_measured(lab: Lab) -> None:
    done = trial(lab, "--rows", "cluster-move,cluster-fill-busy", "--systems", "stele")
    assert done.returncode == 0, done.stderr
    move, fill = (samples(lab)[f"cluster-{row}", "stele"] for row in ("move", "fill-busy"))
    assert move["lost"] == move["errors"] == 0 < move["acknowledged"]
    assert fill["keys"] == 2000 and fill["requests"] > 0


def test_sets_with_two_copies_are_measured(lab: Lab) -> None:
    stand_in_for_valkey(lab)
    done = trial(lab, "--rows", "copies-set", "--systems", "stele,valkey-wait", cache=lab.folder)
    assert done.returncode == 0, done.stderr
    assert verdicts(done.stdout)["requests/s ≥ 1× Valkey with WAIT 1"][0] in ("met", "missed")


def test_a_batch_is_not_answered_until_a_replica_has_it(lab: Lab) -> None:
    primary = lab.redis("--repl-diskless-sync-delay", 0)
    load = lab.spawn(program("stele-load"), f"port={primary.port}", "requests=6", "pipeline=2",
                     "keys=6", "sequential=1", "reads=0", "wait=1")
    with primary.connect() as client:
        eventually(lambda: primary.info("clients")["blocked_clients"] == "1", "it waits")
        assert client("DBSIZE") == 2
        lab.redis("--replicaof", primary.ip, primary.port)
        assert load.wait() == 0
        assert client("DBSIZE") == 6


def test_a_cluster_is_judged_by_its_worst_round_and_published_apart(lab: Lab) -> None:
    def rounds(*figures: tuple[float, int]) -> list[dict[str, float]]:
        return [{"resume_seconds": seconds, "lost": lost} for seconds, lost in figures]

    files = (
        saved(lab, "cut.json", "cluster-cut", {
            "stele local": rounds((3, 0), (3, 1), (4.5, 0)), "valkey-wait": rounds((4, 0)),
            "valkey": rounds((3.5, 12_345), (3.5, 9000))}),
        saved(lab, "set.json", "copies-set", {
            "stele local": [{"rate": 300}], "stele-direct local": [{"rate": 500}],
            "valkey": [{"rate": 900}], "valkey-wait": [{"rate": 400}]}),
        saved(lab, "get.json", "copies-get", {
            "stele local": [{"cpu_us": 1.02, "one_sided": 1}],
            "stele-single local": [{"cpu_us": 1}]}))
    table = verdicts(bench(lab, "--show", *files).stdout)
    assert table["writes lost = 0"][:2] == ["missed", "1"]
    assert table["seconds until writes resume ≤ 4"][:2] == ["missed", "4.50"]
    assert table["requests/s ≥ 1× Valkey with WAIT 1"][:2] == ["missed", "0.750×"]
    assert table["total CPU ≤ 1.05× Stele with one copy"][:2] == ["met", "1.02×"]
    before, _, page = published(lab, *files).partition("<!-- cluster: begin")
    assert "|" not in before and re.search(r"lost +\| 0 to 1 +\| 9,000 to 12,345 +\| 0 ", page)
    assert "**1.33× worse**: 300 vs 400" in page and "1.25× better: 500 vs 400" in page


@pytest.mark.parametrize("command, complaint", [
    ("XREAD STREAMS <key> 0", "unexpected reply"), ("XADD <key> 0 f <value>", "greater than 0-0"),
    ("GET <other>", "bad word")])
def test_a_load_stops_at_a_command_that_does_no_work(lab: Lab, command: str,
                                                     complaint: str) -> None:
    done = lab.run(program("stele-load"), f"port={lab.redis().port}", "requests=1",
                   f"command={command}")
    assert done.returncode == 1 and complaint in done.stderr


def test_targets_are_ratios_of_medians_to_the_better_peer(lab: Lab) -> None:
    first = saved(lab, "first.json", "get-256", {
        "stele local": [{"rate": rate, "cpu_us": 3} for rate in (1, 900, 1000)],
        "stele tcp": [{"rate": 100, "cpu_us": 40}],
        "valkey": [{"rate": 1000, "cpu_us": 5}], "redis8": [{"rate": 800, "cpu_us": 4}]})
    table = verdicts(bench(lab, "--show", first).stdout)
    assert table["requests/s ≥ 0.95× best"][:3] == ["missed", "0.900×", "0.100×"]
    assert table["total CPU ≤ 0.75× best"][:3] == ["met", "0.750×", "10.0×"]
    assert table["requests/s ≥ 2× twemproxy"][0] == "not measured"

    # A later run replaces the fabric that it measured, and brings its own peers.
    second = saved(lab, "second.json", "get-256", {
        "stele local": [{"rate": 900}], "valkey": [{"rate": 450}], "redis8": [{"rate": 300}]})
    table = verdicts(bench(lab, "--show", first, second).stdout)
    assert table["requests/s ≥ 0.95× best"][:3] == ["met", "2.00×", "0.100×"]


def test_the_page_gives_wins_and_losses_against_the_better_peer(lab: Lab) -> None:
    def figures(*values: float) -> list[dict[str, float]]:
        return [dict(zip(("rate", "p99_us", "server_cpu_us", "cpu_us"), values))]

    page = published(lab, saved(lab, "get.json", "get-256", {
        "stele local": figures(500, 10, 1, 4), "stele tcp": figures(2000, 80, 0, 4),
        "valkey": figures(1000, 30, 4, 4), "redis8": figures(800, 20, 5, 5),
        "responder": figures(9000, 1, 1, 1)}), saved(lab, "set.json", "set-256", {
            "stele local": [{"rate": 900}], "valkey": [{"rate": 100}]}))
    gets, sets = table_rows(page, "Reads and writes")[2:]
    assert gets[1:] == ["**2.00× worse**: 500 vs 1,000", "2.00× better: 10.0 vs 20.0",
                        "4.00× better: 1.00 vs 4.00", "level: 4.00 vs 4.00"]
    assert sets[1] == "900 (a peer is missing)"
    [tcp] = table_rows(page, "Other fabrics")[2:]
    assert tcp[0].startswith("`tcp`") and "not RDMA hardware" in tcp[0]
    assert tcp[1:4] == ["2.00× better: 2,000 vs 1,000", "**4.00× worse**: 80.0 vs 20.0",
                        "0 vs 4.00"]
    assert not re.search(r"\b(met|missed|target)", page, re.IGNORECASE)


@pytest.mark.parametrize("background_rate, compacted_mb, verdict", [
    (100, 1, "met"), (50, 1, "void"), (100, 0, "void")])
def test_a_tail_counts_only_beside_its_background_work(
        lab: Lab, background_rate: int, compacted_mb: int, verdict: str) -> None:
    path = saved(lab, "tail.json", "tail-compact", {
        "stele local": [
            {"p999_us": 1, "background_rate": background_rate, "compacted_mb": compacted_mb}],
        "valkey": [{"p999_us": 2, "background_rate": 100}]})
    assert verdicts(bench(lab, "--show", path).stdout)["p99.9 ≤ 1× Valkey"][0] == verdict
    for_the_chart = saved(lab, "get.json", "get-256", {"stele local": [{"rate": 1, "cpu_us": 1}]})
    [tail] = table_rows(published(lab, for_the_chart, path), "Tails and memory")[2:]
    assert tail[-1] == ("2.00× better: 1.00 vs 2.00" if verdict == "met"
                        else "the background work fell short")


def test_a_baseline_runs_its_own_programs_in_every_timed_row(lab: Lab) -> None:
    (lab.folder / "other/bin").mkdir(parents=True)
    for name in "stele-server", "stele-proxy":
        wrapper = lab.folder / "other/bin" / name
        wrapper.write_text(f'#!/bin/sh\necho "$@" >>"$0.ran"\nexec "{program(name)}" "$@"\n')
        wrapper.chmod(0o755)
    done = trial(lab, "--rows", "get-256,typical-16,memory", "--systems", "stele",
                 "--baseline", "other")
    assert done.returncode == 0, done.stderr
    assert set(samples(lab)) == {("memory", "stele")} | {
        (row, system) for row in ("get-256", "typical-16")
        for system in ("stele", "stele-baseline")}
    assert (lab.folder / "other/bin/stele-server.ran").read_text().count("--port") == 2
    assert (lab.folder / "other/bin/stele-proxy.ran").read_text().count("--near-cache 0") == 3
    ratios = table_rows(done.stdout, "Against the baseline")[2:]
    assert [row[:2] for row in ratios] == [["get-256", "local"], ["typical-16", "local"]]
    # So short a run of warm GETs may cost a server no CPU at all, which gives no ratio.
    assert all(cell.endswith("×") for cell in ratios[1][2:])
    page = published(lab, lab.folder / "run.json") + (lab.folder / "benchmarks.svg").read_text()
    assert "Baseline" in done.stdout and "baseline" not in page.lower()


def test_ratios_to_the_baseline_are_taken_round_by_round(lab: Lab) -> None:
    def rounds(*costs: float) -> list[dict[str, float]]:
        return [{"cpu_us": cost, "proxy_cpu_us": cost - 1, "server_cpu_us": 1, "rate": 1000 / cost}
                for cost in costs]

    # The ratio of the medians would be 2.
    path = saved(lab, "run.json", "get-256", {
        "stele local": rounds(3, 8, 9), "stele-baseline tcp": rounds(50, 50, 50),
        "stele-baseline local": rounds(2, 4, 9)})
    header, _, row = table_rows(bench(lab, "--show", path).stdout, "Against the baseline")
    assert dict(zip(header, row)) == {
        "Row": "get-256", "Fabric": "local", "total CPU": "1.500× (1.00 to 2.00)",
        "proxy CPU": "2.000× (1.00 to 2.33)", "server CPU": "1.000× (1.00 to 1.00)",
        "requests/s": "0.667× (0.50 to 1.00)"}


@pytest.mark.parametrize("flags, complaint", [
    (["--baseline", "nowhere"], "nowhere/bin/stele-server is not built"),
    (["--baseline", str(BUILD_DIR), "--systems", "redis"], "needs stele among --systems"),
    (["--baseline", str(BUILD_DIR), "--rows", "memory"], "a timed row")],
    ids=["absent", "without-stele", "nothing-timed"])
def test_a_baseline_that_cannot_be_compared_is_refused(lab: Lab, flags: list[str],
                                                       complaint: str) -> None:
    done = trial(lab, *flags)
    assert done.returncode == 1 and complaint in done.stderr, done.stderr


@pytest.mark.parametrize("library", ["hiredis", "phpredis", "ioredis", "redis-py"])
def test_a_library_is_timed_over_tcp_and_a_unix_socket(lab: Lab, library: str) -> None:
    stand_in_for_valkey(lab)
    if library == "ioredis":
        (lab.folder / "stele-bench/ioredis@6.2.0").symlink_to(node_modules("ioredis@6.2.0").parent)
        if int(lab.run("node", "--version").stdout.lstrip("v").partition(".")[0]) < 20:
            pytest.skip("ioredis needs Node.js 20")
    row = f"run-{library}"
    done = trial(lab, "--rows", row, "--systems", "stele,valkey-unix", password="secret",
                 cache=lab.folder)
    assert done.returncode == 0, done.stderr
    found = samples(lab)
    assert set(found) == {(row, "stele"), (row, "valkey-unix")}, done.stderr
    stele = found[row, "stele"]
    # The proxy's counts, like its CPU, leave out the warm-up.
    assert stele.get("one_sided_gets", 0) + stele.get("fallback_gets", 0) == stele["requests"]
    assert all(sample["client_cpu_us"] > 0 and sample["p50_us"] > 0 for sample in found.values())
    assert re.search(rf"{library} \d+\.\d+", done.stdout)


@pytest.mark.parametrize("driver", ["stele-hiredis", "phpredis.php", "redis_py.py"])
def test_a_driver_fails_on_a_wrong_value(lab: Lab, driver: str) -> None:
    server = lab.server(fabric=NONE)
    with server.connect() as client:
        assert client("SET", "key:000000000000", "other") == "OK"
    path = SOURCE_DIR / "bench/drivers" / driver if "." in driver else program(driver)
    done = lab.run(path, server.ip, server.port, 1, "value", 0, 0, 0, 0)
    assert done.returncode != 0 and "unexpected reply" in done.stdout + done.stderr


def test_a_client_that_stays_on_the_socket_is_shown(lab: Lab) -> None:
    (lab.folder / "other/bin").mkdir(parents=True)
    for name in "stele-server", "stele-proxy", "stele-load", "stele-hiredis":
        (lab.folder / "other/bin" / name).symlink_to(program(name))
    launcher = lab.folder / "other/bin/stele-run"
    launcher.write_text('#!/bin/sh\nbasename "$1" >>"$0.ran"\nexec "$@"\n')
    launcher.chmod(0o755)
    rows = "run-benchmark", "run-paced", "run-one-core", "run-connect", "run-idle"
    done = trial(lab, "--build-dir", "other", "--rows", ",".join(rows),
                 "--systems", "stele,stele-run")
    assert done.returncode == 0, done.stderr
    launched = launcher.with_suffix(".ran").read_text().split()
    assert launched.count("stele-hiredis") == 4 and "redis-benchmark" in launched
    found = samples(lab)
    assert [found[row, "stele-run"]["ring_share"] for row in rows] == [0] * len(rows)
    assert found["run-idle", "stele-run"]["requests"] == 1
    assert [row[2] for row in table_rows(done.stdout, "Targets") if row[0] == "run-idle"] == [
        "void"]
    page = published(lab, lab.folder / "run.json")
    assert page.count("| 0.0% ") == 4 and "The idle connection had no rings" in page


def test_stele_run_is_judged_and_published_apart_from_the_other_rows(lab: Lab) -> None:
    files = (
        saved(lab, "library.json", "run-hiredis", {
            "stele local": [{"p50_us": 41}], "stele-run local": [{"p50_us": 5, "ring_share": 0.9}],
            "valkey": [{"p50_us": 44}], "redis8": [{"p50_us": 40}],
            "valkey-unix": [{"p50_us": 20}]}),
        saved(lab, "paced.json", "run-paced", {
            "stele local": [{"both_cpu_us": 10}], "stele tcp": [{"both_cpu_us": 1}],
            "stele-run local": [{"both_cpu_us": 14}]}),
        saved(lab, "idle.json", "run-idle", {
            "stele-run local": [{"both_busy": 0.0012, "linked_clients": 1}]}))
    table = {target.partition(": ")[2]: cells[:2]
             for target, cells in verdicts(bench(lab, "--show", *files).stdout).items()}
    assert table["p50 ≤ 0.125× best"] == ["met", "0.125×"]
    assert table["both sides' CPU ≤ 1.3× Stele"] == ["missed", "1.40×"]
    assert table["both sides' share of a core ≤ 1%"] == ["met", "0.12%"]

    before = published(lab, saved(lab, "get.json", "get-256", {
        "stele local": [{"rate": 1, "cpu_us": 1}]}))
    done = bench(lab, "--publish", *files, "--docs-dir", lab.folder)
    assert done.returncode == 0, done.stderr
    kept, _, added = (lab.folder / "benchmarks.md").read_text().partition("<!-- stele-run: begin")
    assert before.startswith(kept) and "Warm GET" in kept
    assert re.search(r"8.00× better: 5.00 vs 40.0 \| 41.0 +\| 20.0 .* 90.0%", added)
    assert "**1.40× worse**: 14.0 vs 10.0" in added and "0.12% of a core" in added


def test_remote_servers_are_left_as_they_were_found(lab: Lab) -> None:
    server, peer = lab.server(password="secret"), lab.redis(password="secret")
    flags = ("--server", server.address, "--peer", f"redis={peer.address}", "--fabrics", "local",
             "--rows", "typical-16,plain-get")
    with server.connect() as client:
        settings = client("CONFIG", "GET", "maxmemory")
        done = trial(lab, *flags, password="secret")
        assert done.returncode == 0, done.stderr
        assert set(samples(lab)) == {
            ("typical-16", "stele"), ("plain-get", "stele"), ("plain-get", "redis")}
        assert client("DBSIZE") == 0 and client("CONFIG", "GET", "maxmemory") == settings

        assert client("SET", "mine", "precious") == "OK"
        done = trial(lab, *flags, password="secret")
        assert done.returncode == 1 and "holds keys" in done.stderr
        assert client("DBSIZE") == 1


def test_another_fabric_is_never_measured(lab: Lab) -> None:
    server = lab.server(fabric=NONE)
    done = trial(lab, "--server", server.address, "--fabrics", "local", "--rows", "get-one")
    assert done.returncode == 1 and "fabric local" in done.stderr, done.stderr
    assert not (lab.folder / "run.json").exists()
