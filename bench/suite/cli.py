"""The command line of bench/run."""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from . import SOURCE_DIR, BenchError, chart, install, report, say, summary
from .model import BASELINE, BEST, PROXIED, SYSTEMS, TARGET_FABRIC
from .processes import Cpus
from .resp import Address
from .results import Block, Run, latest, only
from .rows import CLUSTER_ROWS, COMMAND_ROWS, OPERATION_ROWS, ROWS, RUN_ROWS
from .runner import Plan, Runner
from .systems import Site, server_of

_FABRICS = ("local", "shm", "tcp", "efa", "srd", "verbs")
_SELECTABLE = [name for name in SYSTEMS if name != BASELINE]
_REMOTE_PEERS = (*BEST, "redis")


def _names(known: Collection[str]) -> Callable[[str], list[str]]:
    """Parses a comma-separated list, in which a family such as "get" means every "get-..."."""
    def parse(text: str) -> list[str]:
        chosen = []
        for word in text.split(","):
            matches = [word] if word in known else [
                name for name in known if name.startswith(f"{word}-")]
            if not matches:
                raise argparse.ArgumentTypeError(f"'{word}' is not one of {', '.join(known)}")
            chosen += matches
        return list(dict.fromkeys(chosen))

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures Stele beside Valkey, Redis and twemproxy; see docs/benchmarks.md.",
        epilog="rows:\n" + "\n".join(f"  {row.name:18} {row.title}" for row in ROWS.values()))
    add = parser.add_argument
    add("--rows", type=_names(ROWS), default=list(ROWS), metavar="A,B",
        help="rows, or families such as get, set, tail, command, run, tls, acl, snapshot, "
             "cluster and copies (default: all)")
    add("--systems", type=_names([*_SELECTABLE, "best"]), default=_SELECTABLE, metavar="A,B",
        help=f"from {', '.join(_SELECTABLE)}; best is {' and '.join(BEST)} (default: all)")
    add("--fabrics", type=_names(_FABRICS), metavar="A,B",
        help=f"from {', '.join(_FABRICS)} (default: {TARGET_FABRIC}, or efa with --server); they "
             "take turns with the peers in the same run")
    add("--rounds", type=int, default=3, help="runs of each system (default: %(default)s)")
    add("--seconds", type=float, default=0.6,
        help="length of a run, and a third of a tail row's; raise it and --rounds for a smaller "
             "spread (default: %(default)s)")
    add("--scale", type=float, default=1,
        help="shrink key and request counts; such results, and a debug build's, are marked as a "
             "trial")
    add("--client", choices=("redis-benchmark", "stele-load"), default="redis-benchmark",
        help="for the rows that either can drive; stele-load needs much less CPU, so with it rates "
             "depend more on the serving core (default: %(default)s)")
    add("--cpus", type=int, nargs=2, metavar=("CLIENT", "SERVING"),
        help="where to pin (default: two CPUs that are not threads of one core)")
    add("--build-dir", type=Path, metavar="DIR",
        help="use this build as it is, instead of installing packages and building Release "
             "into build/")
    add("--baseline", type=Path, metavar="DIR",
        help="another build of Stele, to take turns with this one in every timed row; the report "
             "gives this build's CPU and rate as ratios to it")
    add("--json", type=Path, metavar="FILE",
        help="where every sample goes, fallback reasons included; it is rewritten after each row, "
             "so an interrupted run keeps what it finished (default: in the build's "
             "bench-results/)")
    add("--server", metavar="HOST:PORT", help="measure this empty, remote stele-server")
    add("--peer", action="append", default=[], metavar="NAME=HOST:PORT",
        help=f"with --server: an empty, remote {' or '.join(_REMOTE_PEERS)}")
    add("--show", type=Path, nargs="+", metavar="FILE",
        help="measure nothing: print these results in full; a later file's rows replace an "
             "earlier one's, each with its own peers")
    add("--publish", type=Path, nargs="+", metavar="FILE",
        help="measure nothing: summarise these results in benchmarks.md and benchmarks.svg; the "
             "run rows, the command rows, the tls, acl and snapshot rows, the cluster and copies "
             "rows, and the rest each have a block of the page, and a block of which there are no "
             "results stays as it is")
    add("--docs-dir", type=Path, default=SOURCE_DIR / "docs", metavar="DIR",
        help="where --publish writes (default: docs/)")
    return parser


def _remotes(server: str | None, peers: Sequence[str]) -> dict[str, Address]:
    if peers and not server:
        raise BenchError("--peer needs --server")
    remotes = {"stele": Address.parse(server)} if server else {}
    for peer in peers:
        name, _, address = peer.partition("=")
        if name not in _REMOTE_PEERS:
            raise BenchError(f"--peer {peer}: the name must be one of {', '.join(_REMOTE_PEERS)}")
        remotes[name] = Address.parse(address)
    return remotes


def _new_run(plan: Plan, site: Site, build_dir: Path, baseline_dir: Path | None) -> Run:
    build_type = install.build_type(build_dir)
    conditions = {
        "Date": time.strftime("%Y-%m-%d"),
        "Hardware": install.hardware(),
        "Programs": install.versions(site.programs, plan.systems),
        "Settings": f"{build_type} build, {plan.rounds} × {plan.seconds:g} s, client on CPU "
                    f"{site.cpus.client}, serving on CPU {site.cpus.serving}"}
    if baseline_dir:
        conditions["Baseline"] = install.describe_baseline(baseline_dir)
    if site.remotes:
        infos = {name: address.info("server") for name, address in site.remotes.items()}
        conditions["Remote servers"] = ", ".join(
            f"{name} {info.get(f'{name}_version') or info['redis_version']} at {site.remotes[name]}"
            for name, info in infos.items())
    if absent := [f"{SYSTEMS[name]} ({why})" for name in plan.systems if (why := site.lacks(name))]:
        conditions["Missing"] = ", ".join(absent)
        say(f"Missing: {conditions['Missing']}")
    flaws = [flaw for flaw, applies in (
        (f"a {build_type} build", build_type not in ("Release", "RelWithDebInfo")),
        (f"counts scaled by {plan.scale:g}", plan.scale != 1),
        ("client and servers on one CPU", site.cpus.client == site.cpus.serving)) if applies]
    return Run(conditions, f"A trial, not a measurement: {', '.join(flaws)}." if flaws else "")


def _measure(options: argparse.Namespace) -> None:
    if min(options.rounds, options.seconds, options.scale) <= 0 or options.scale > 1:
        raise BenchError("--rounds and --seconds must be positive, and --scale between 0 and 1")
    remotes = _remotes(options.server, options.peer)
    rows = [row for row in ROWS.values() if row.name in options.rows]
    asked = [*options.systems, *(BEST if "best" in options.systems else ())]
    baseline_dir = options.baseline.resolve() if options.baseline else None
    if baseline_dir:
        if remotes or "stele" not in asked or not any(BASELINE in row.all_systems for row in rows):
            raise BenchError("--baseline needs stele among --systems, a timed row, and no --server")
        asked.append(BASELINE)
    baseline = install.baseline_programs(baseline_dir) if baseline_dir else {}
    plan = Plan([name for name in SYSTEMS
                 if name in asked and any(name in row.all_systems for row in rows)],
                options.fabrics or ["efa" if remotes else TARGET_FABRIC], options.rounds,
                options.seconds, options.scale, options.client)
    cpus = Cpus.check(*options.cpus) if options.cpus else Cpus.choose()
    build_dir = (options.build_dir or install.build_release()).resolve()
    wanted = ["stele-load", *("stele-proxy" for name in plan.systems if name in PROXIED),
              *(server_of(name) for name in plan.systems if not remotes),
              *(row.client for row in rows)]
    if not remotes and any(row.stage.fake_device for row in rows):
        wanted.append("libfabric-2")
    if not remotes and any(row.stage.shards for row in rows):
        wanted += ["etcd", "stele-cluster"]
    programs = install.find_programs(build_dir, wanted) | baseline
    path = options.json or build_dir / "bench-results" / time.strftime("%Y%m%d-%H%M%S.json")

    with tempfile.TemporaryDirectory(prefix="stele-bench-") as folder:
        site = Site(programs, remotes, cpus, Path(folder))
        run = _new_run(plan, site, build_dir, baseline_dir)
        if any(row.snapshot for row in rows):
            run.conditions["Snapshots"] = f"on {install.file_system(site.folder)}"

        def keep(block: Block) -> None:
            run.blocks.append(block)
            run.save(path)

        try:
            Runner(plan, site).run(rows, keep)
        finally:
            if run.blocks:
                print(report.markdown([run]), flush=True)
                say(f"The results are in {path}")


def _with_block(page: str, name: str, contents: str) -> str:
    begin, end = f"<!-- {name}: begin -->\n", f"<!-- {name}: end -->"
    before, _, rest = page.partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise BenchError(f"benchmarks.md lacks the lines {begin.strip()} and {end}")
    return f"{before}{begin}\n{contents}\n{end}{after}"


def _publish(runs: Sequence[Run], docs_dir: Path) -> None:
    page = docs_dir / "benchmarks.md"
    text = page.read_text("utf-8")
    if launched := only(runs, RUN_ROWS):
        text = _with_block(text, "stele-run", summary.stele_run_markdown(launched))
    if commands := only(runs, COMMAND_ROWS):
        text = _with_block(text, "commands", summary.commands_markdown(commands))
    if operations := only(runs, OPERATION_ROWS):
        text = _with_block(text, "operations", summary.operations_markdown(operations))
    if clustered := only(runs, CLUSTER_ROWS):
        text = _with_block(text, "cluster", summary.cluster_markdown(clustered))
    apart = {*RUN_ROWS, *COMMAND_ROWS, *OPERATION_ROWS, *CLUSTER_ROWS}
    if plain := only(runs, ROWS.keys() - apart):
        fabric = chart.first_fabric(plain)
        picture = "![CPU per warm GET, and GETs a second](benchmarks.svg)"
        text = _with_block(text, "results", f"{picture}\n\n{summary.markdown(plain, fabric)}")
        page.with_suffix(".svg").write_text(chart.svg(plain, fabric), "utf-8")
        say(f"Wrote {page.with_suffix('.svg')}")
    page.write_text(text, "utf-8")
    say(f"Wrote {page}")


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    # Unwinding stops the processes that were started.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if files := options.publish or options.show:
            runs = latest([Run.load(file) for file in files])
            if options.publish:
                _publish(runs, options.docs_dir)
            else:
                print(report.markdown(runs))
        else:
            _measure(options)
    except (BenchError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
