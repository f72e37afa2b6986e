"""The work, and the targets that Stele is held to."""

from dataclasses import replace

from .model import BEST, ClusterEvent, Library, Load, Row, SnapshotWork, Stage, Target

_SMALL = Load(keys=100_000, value_bytes=256, clients=50, pipeline=16)
_ONE = replace(_SMALL, clients=1, pipeline=1)
_MEDIUM = Load(keys=1000, value_bytes=64 << 10, clients=8)
_LARGE = Load(keys=50, value_bytes=4 << 20, clients=4)
_TYPICAL = Load(keys=1_000_000, value_bytes=273, clients=50, zipf=1.2, reads=0.93, ttl_seconds=3600)
_LOOK_ASIDE = Load(keys=1_000_000, value_bytes=273, pipeline=16, zipf=0.99, fill_misses=True,
                   rate=60_000, requests=240_000)
_MISSING = replace(_SMALL, prefix="no:")
_UNREAD = replace(_SMALL, keys=1_000_000, requests=1_000_000, sequential=True)
_HASHES = replace(_SMALL, value_bytes=32, fields=10, prefix="h:")
_SESSIONS = Load(keys=10_000, value_bytes=256, clients=50, ttl_seconds=3600, extend_hits=True)
_FULL = Load(keys=100_000, value_bytes=1000, sigma=1.2, clients=8, pipeline=16, zipf=0.9,
             reads=0.93, fill_misses=True, requests=600_000)
_PLAIN = Load(keys=1, value_bytes=3, clients=50)

# Commands that only the server can run.
_COMMANDS = Load(keys=100, value_bytes=64, clients=50, pipeline=16)
_ENTRY = "* event click user <0..1000000> payload <value>"
_BACKLOG = replace(_COMMANDS, sequential=True, requests=300_000, command=f"XADD <key> {_ENTRY}")
_VISITS = replace(_COMMANDS, command="PFADD <key> <0..1000000000>")
_PLACES = replace(_COMMANDS, keys=1, requests=100_000,
                  command="GEOADD <key> <13.0..14.0> <52.0..53.0> <0..1000000000>")

# The small GETs whose tail is watched, and what goes on beside them.
_PROBE = Load(keys=10_000, value_bytes=256, clients=8, rate=10_000)
_HUGE = Load(keys=8, value_bytes=10 << 20, clients=2, reads=0.5, rate=40, prefix="big:")
_CHURN = Load(keys=200_000, value_bytes=220, sigma=1, pipeline=16, reads=0, rate=60_000,
              prefix="old:")
_GROWTH = Load(keys=100_000_000, value_bytes=32, pipeline=16, reads=0, rate=100_000,
               sequential=True, prefix="new:")

# What is saved and loaded, and the overwrites that go on meanwhile.
_SAVED = Load(keys=5_000_000, value_bytes=256, json=True, clients=50, reads=0, rate=20_000)

# What is written while a cluster changes. Its keys are those that are there beforehand.
_LEDGER = Load(keys=10_000, value_bytes=256, clients=12, pipeline=8, reads=0, rate=10_000)
_COPIED = replace(_SAVED, keys=1_000_000)

_VALKEY = ("valkey",)
_WAITING = ("valkey-wait",)
_TWEMPROXY = ("twemproxy",)
_READERS = ("stele", *BEST, "redis", "twemproxy", "responder")
_OVER_TCP = ("stele-tcp",)
_WRITERS = ("stele", *_OVER_TCP, "stele-direct", *BEST, "redis", "twemproxy", "responder")

_LATENCY = ("p50_us", "p99_us", "p999_us")
_WRITE_METRICS = ("rate", *_LATENCY, "proxy_cpu_us", "server_cpu_us", "cpu_us", "client_busy")
_READ_METRICS = (*_WRITE_METRICS, "one_sided")
_RUN_METRICS = ("rate", "p50_us", "p99_us", "client_cpu_us", "cpu_us", "both_cpu_us", "ring_share")


def _warm(*loads: Load) -> Stage:
    return Stage(fill=tuple(load.sweep(reads=0) for load in loads),
                 warm=tuple(load.sweep(reads=1) for load in loads))


def _get(name: str, title: str, load: Load, *targets: Target) -> Row:
    any_warm_get = Target("server_cpu_us", "≤", 0.02, BEST), Target("rate", "≥", 0.95, BEST)
    near = ("stele-near",) if any(target.system == "stele-near" for target in targets) else ()
    stage = _warm(load)
    notes = f"Keys are drawn uniformly, after each has been read {'twice' if near else 'once'}."
    if near:  # The near cache takes a value at its second read.
        stage = replace(stage, warm=stage.warm * 2)
    return Row(name, f"Warm GET, {title}", stage, load, _READERS + near, _READ_METRICS,
               any_warm_get + targets, client="either", notes=notes)


def _set(name: str, title: str, load: Load, *targets: Target) -> Row:
    any_set = (Target("server_cpu_us", "≤", 1, BEST, system="stele-direct"),
               Target("rate", "≥", 1.3, _TWEMPROXY))
    return Row(name, f"SET, {title}", Stage(fill=(load.sweep(reads=0),)), replace(load, reads=0),
               _WRITERS, _WRITE_METRICS, targets + any_set, client="either",
               notes="Overwrites of keys that exist and have not been read.")


def _small_set(name: str, title: str, load: Load) -> Row:
    """One that the fabric must not make worse than TCP does."""
    targets = Target("rate", "≥", 1, _OVER_TCP), Target("cpu_us", "≤", 1, _OVER_TCP)
    return replace(_set(name, title, load), systems=("stele", *_OVER_TCP, *BEST), targets=targets)


def _typical(name: str, pipeline: int, *targets: Target) -> Row:
    title = ("A typical cache: Zipf 1.2 over 1M keys, 273 B, 93% reads, TTLs, two proxies, "
             f"50 clients, pipeline {pipeline}")
    return Row(name, title, replace(_warm(_TYPICAL), proxies=2),
               replace(_TYPICAL, pipeline=pipeline), ("stele", *BEST), _READ_METRICS,
               (Target("one_sided", "≥", 0.85), *targets),
               notes="Reads and writes follow the same Zipf law. Every key has been read once "
                     "through each proxy. TTLs are 30 to 60 minutes. Peers get all 50 clients "
                     "directly.")


def _tail(name: str, title: str, stage: Stage, background: Load, *premises: Target,
          notes: str) -> Row:
    kept_pace = Target("background_rate", "≥", 0.9, _VALKEY)
    metrics = (*_LATENCY, "background_rate", *(premise.metric for premise in premises))
    return Row(name, f"10,000 small GETs a second while {title}", stage, _PROBE,
               ("stele", "valkey"), metrics, (Target("p999_us", "≤", 1, _VALKEY),),
               (kept_pace, *premises), length=3, background=background,
               notes=f"{notes} The GETs and the background work each keep a fixed pace, through "
                     "the same proxy. Latency counts from when a GET was due, and a backlog is "
                     "abandoned 2 s after the run should have ended. The verdict is void if the "
                     "background work fell 10% behind Valkey's.")


def _count(name: str, title: str, load: Load, system: str, *targets: Target,
           stage: Stage | None = None) -> Row:
    load = replace(load, clients=1, sequential=True, requests=load.keys)
    return Row(name, f"Counts on the fake EFA device: {title}",
               replace(stage or _warm(load, load), fake_device=True), load, (system,),
               (*(target.metric for target in targets), "one_sided"),
               tuple(replace(target, system=system) for target in targets), once=True,
               misses_expected=load.prefix == _MISSING.prefix,
               notes="The counts are the device's, not the proxy's, and nothing is timed. "
                     "efa-direct runs on conda-forge's libfabric 2. libfabric's plain efa provider "
                     "rings a doorbell for each read, however they are posted.")


def _command(name: str, title: str, load: Load, stage: Stage = Stage(), *,
             prime: tuple[Load, ...] = (), notes: str) -> Row:
    return Row(f"command-{name}", f"{title}, 50 clients, pipeline 16", stage, load,
               ("stele", "stele-direct", "valkey"), _WRITE_METRICS,
               tuple(Target("server_cpu_us", "≤", 1.2, _VALKEY, system)
                     for system in ("stele", "stele-direct")), prime=prime, notes=notes)


def _run(name: str, title: str, load: Load, *targets: Target) -> Row:
    return Row(name, f"Warm GET under stele-run, {title}", _warm(load), load,
               ("stele", "stele-run", *BEST, "valkey-unix"), _RUN_METRICS,
               tuple(replace(target, system="stele-run") for target in targets), client="either",
               length=1.5, notes="Each round's connections are new, so they start on the socket, "
                                 "and the client's CPU includes its start.")


def _library(library: Library, times_lower: float) -> Row:
    return replace(_run(f"run-{library}", "256 B, one client", _ONE,
                        Target("p50_us", "≤", 1 / times_lower, BEST)),
                   client=library, notes=_DRIVER_NOTES)


def _harmless(name: str, title: str, load: Load = _ONE, notes: str = "") -> Row:
    """Work on which spinning or setting up rings could cost more than it saves."""
    return replace(_run(name, f"256 B, {title}", load, Target("p50_us", "≤", 1.1, ("stele",)),
                        Target("both_cpu_us", "≤", 1.3, ("stele",))),
                   stage=_warm(_ONE), systems=("stele", "stele-run"), client="hiredis",
                   notes=f"{_DRIVER_NOTES} {notes}".strip())


def _snapshot(name: str, title: str, kind: SnapshotWork, judged: str, *metrics: str,
              notes: str) -> Row:
    kept_pace = (Target("rate", "≥", 0.9, _VALKEY),) if kind == "save-under-load" else ()
    return Row(f"snapshot-{name}", f"{title}, 5M keys of 256 B",
               Stage(fill=(_SAVED.sweep(reads=0),), maxmemory="4gb", snapshots=True), _SAVED,
               ("stele", "valkey"), metrics, (Target(judged, "≤", 1, _VALKEY),), kept_pace,
               snapshot=kind, notes=notes)


def _tls(name: str, title: str, load: Load) -> Row:
    return Row(f"tls-{name}", f"Warm GET over TLS, {title}", replace(_warm(load), tls=True), load,
               ("stele", "valkey"), ("proxy_cpu_us", "server_cpu_us", "cpu_us", "one_sided"),
               (Target("cpu_us", "≤", 1, _VALKEY),), client="redis-benchmark", length=3,
               notes="TLS 1.3 from the client to the proxy or to Valkey, and from the proxy to its "
                     "server. Handshakes are not counted: the CPU of a run that does little but "
                     "connect is taken off. Each program has the OpenSSL that it was built with.")


def _failover(event: ClusterEvent, fate: str, notes: str = "") -> Row:
    stage = Stage(shards=3, proxies=2, can_be_cut=True) if event == "cut" else Stage(shards=3)
    return Row(f"cluster-{event}", f"A primary is {fate}, of three with a replica each", stage,
               _LEDGER, ("stele", *_VALKEY, *_WAITING), ("resume_seconds", "lost", "acknowledged"),
               (Target("resume_seconds", "≤", 4), Target("lost", "=", 0)), restart=True,
               event=event, notes=f"{_LEDGER_NOTES} Writes have resumed when SET says OK, although "
                                  f"WAIT 1 gives 0 until there is a replica again. {notes}".strip())


def _change(event: ClusterEvent, title: str, stage: Stage, load: Load, notes: str) -> Row:
    return Row(f"cluster-{event}", title, stage, load, ("stele", *_VALKEY, *_WAITING),
               ("pause_ms", "errors", "lost", "acknowledged", "change_seconds"),
               (Target("pause_ms", "≤", 200), Target("errors", "=", 0), Target("lost", "=", 0)),
               restart=True, event=event, notes=f"{notes} {_LEDGER_NOTES}")


def _fill(name: str, title: str, load: Load) -> Row:
    kept_pace = (Target("rate", "≥", 0.9, _VALKEY),) if load.rate else ()
    return Row(f"cluster-{name}", f"Filling a replica with 1M keys of 256 B{title}",
               Stage(fill=(_COPIED.sweep(reads=0),), shards=1), load, ("stele", *_VALKEY),
               ("fill_seconds", "extra_mb", *(premise.metric for premise in kept_pace)),
               (Target("fill_seconds", "≤", 1, _VALKEY), Target("extra_mb", "≤", 64)), kept_pace,
               event="fill",
               notes="From when an empty server first answers, which leaves out Stele's silence at "
                     "its start, until it is in sync. Valkey sends and loads with no disk, delay, "
                     "compression or checksum. Extra memory is the primary's, weighed as for a "
                     "snapshot.")


def _copied_set(name: str, title: str, load: Load) -> Row:
    return Row(f"copies-{name}", f"SET with two copies, {title}",
               Stage(fill=(_SMALL.sweep(reads=0),), shards=1), replace(load, reads=0),
               ("stele", "stele-direct", *_VALKEY, *_WAITING), _WRITE_METRICS,
               tuple(Target("rate", "≥", 1, _WAITING, system)
                     for system in ("stele", "stele-direct")),
               notes="Both copies share the serving core, and server CPU is that of both. WAIT 1 "
                     "is sent with each batch, must give 1, and is not counted as a request.")


_LEDGER_NOTES = ("12 clients, each with a slot of its own, write 10,000 new keys a second in "
                 "batches of 8, and every acknowledged write is read back. Valkey is Valkey "
                 "Cluster, with a node timeout of 2.5 s, which is Stele's default failover time.")
_WRITES_NOTES = ("20,000 SETs a second overwrite keys drawn uniformly, by 50 clients, from BGSAVE "
                 "until the file is in place. The verdict is void if they fell 10% behind "
                 "Valkey's.")
_DRIVER_NOTES = ("Keys are drawn uniformly from 100k, and every value is checked. Nothing is "
                 "counted until the client has started and warmed up.")
_SMALL_TITLE = "256 B, 100k keys, 50 clients, pipeline 16"
_MEDIUM_TITLE = "64 KB, 1,000 keys, 8 clients"
_LARGE_TITLE = "4 MB, 50 keys, 4 clients"
_ENTRY_NOTES = "An entry has three fields: a word, a number and 64 B."
_PLAIN_NOTES = ("50 clients, 3 bytes, one key, no pipeline. SET and GET are run apart so that CPU "
                "can be attributed.")

# Random overwrites leave part of every slab alive, and these are more than the arena holds.
_FRAGMENTED = replace(_warm(_PROBE), maxmemory="128mb", fill=(
    _PROBE.sweep(reads=0), replace(_CHURN.sweep(reads=0), sequential=False, requests=600_000)))

# The warm-up, of other keys, lets the proxy find the index.
_FEW_KEYS = Stage(fill=(replace(_SMALL, keys=500).sweep(reads=0),),
                  warm=(replace(_SMALL, keys=500, prefix="other:").sweep(reads=1),))

_FEW_SETS = replace(_SMALL, keys=4096, clients=1, reads=0, sequential=True, requests=4096)

RUN_ROWS = {row.name: row for row in (
    _library("hiredis", 8),
    _library("phpredis", 6),
    _library("ioredis", 3),
    _library("redis-py", 2.5),
    replace(_run("run-benchmark", "256 B, `redis-benchmark -c 1`", _ONE,
                 Target("rate", "≥", 3, BEST)), client="redis-benchmark"),
    _run("run-64k", _MEDIUM_TITLE, _MEDIUM, Target("rate", "≥", 1.3, BEST)),
    _run("run-4m", _LARGE_TITLE, _LARGE, Target("rate", "≥", 1, BEST)),
    _harmless("run-paced", "1,000 a second", replace(_ONE, rate=1000),
              "The client sleeps between requests, and latency counts from when it sends."),
    replace(_harmless("run-one-core", "with client, proxy and server on one core"), one_core=True),
    # A longer run would use up the ports, which linger in TIME_WAIT.
    replace(_harmless("run-connect", "a new connection for each request",
                      notes="Latency includes connecting, and closing the connection before."),
            reconnect=True, length=0.75),
    # At this pace, the only GET is the one with which every run ends.
    replace(_harmless("run-idle", "", replace(_ONE, rate=1e-6)),
            title="An idle connection under stele-run", metrics=("both_busy", "linked_clients"),
            targets=(Target("both_busy", "≤", 0.01, system="stele-run"),),
            premises=(Target("linked_clients", ">", 0),),
            notes="The client warms up, sleeps for the whole run, and then makes one GET. The "
                  "verdict is void if the connection had no rings when it fell idle."),
)}

COMMAND_ROWS = {row.name: row for row in (
    _command("xadd", "XADD with `MAXLEN ~ 1000`, 100 streams",
             replace(_COMMANDS, command=f"XADD <key> MAXLEN ~ 1000 {_ENTRY}"), notes=_ENTRY_NOTES),
    _command("xreadgroup", "XREADGROUP of one new entry, 100 streams",
             replace(_BACKLOG, command="XREADGROUP GROUP workers <0..9> COUNT 1 STREAMS <key> >"),
             prime=(replace(_COMMANDS.sweep(reads=0),
                            command="XGROUP CREATE <key> workers 0 MKSTREAM"), _BACKLOG),
             notes=f"{_ENTRY_NOTES} Each round empties the server and adds 300,000 entries. Ten "
                   "consumers of one group read them all, and they stay pending."),
    _command("pfadd", "PFADD of one new element, 100 keys", _VISITS,
             Stage(fill=(replace(_VISITS, requests=500_000),)),
             notes="Each key starts with 5,000 elements, which makes it dense."),
    _command("geosearch", "GEOSEARCH within 1 km, nearest first, among 100k places",
             replace(_PLACES, requests=0, command="GEOSEARCH <key> FROMLONLAT <13.0..14.0> "
                                                  "<52.0..53.0> BYRADIUS 1 km ASC"),
             Stage(fill=(_PLACES,)),
             notes="Places and searches are spread evenly over one degree each way, so a search "
                   "finds about 40."),
    Row("command-memory", "Memory: 1M entries in 100 streams", Stage(),
        replace(_BACKLOG, requests=1_000_000), ("stele", "valkey"), ("entry_bytes",),
        (Target("entry_bytes", "≤", 1.2, _VALKEY),), once=True, restart=True,
        notes=f"{_ENTRY_NOTES} The growth of the server's resident size, values included."),
)}

OPERATION_ROWS = {row.name: row for row in (
    _tls("256", _SMALL_TITLE, _SMALL),
    _tls("unpipelined", "256 B, 100k keys, 50 clients", replace(_SMALL, pipeline=1)),
    _tls("64k", _MEDIUM_TITLE, _MEDIUM),
    Row("acl-pattern", f"Warm GET by a user with a key pattern, {_SMALL_TITLE}", _warm(_SMALL),
        _SMALL, ("stele", "stele-user", "valkey", "valkey-user"), _READ_METRICS,
        (Target("cpu_us", "≤", 1.15, ("stele",), system="stele-user"),
         Target("one_sided", "≥", 0.99, system="stele-user")), client="redis-benchmark", length=3,
        notes="The user has `~key:* +@all`, and has been refused a key outside that. The others' "
              "clients are the default user."),
    _snapshot("save", "BGSAVE with no other work", "save", "save_seconds",
              "save_seconds", "cpu_seconds", "file_mb",
              notes="From the command until the synced file has its name. Values are cut from JSON "
                    "records, and each server compresses and syncs as it does by default. "
                    "Valkey's child runs on the serving core, and its CPU is counted."),
    _snapshot("tail", "SETs during a save", "save-under-load", "p999_us",
              *_LATENCY, "rate", "save_seconds",
              notes=f"{_WRITES_NOTES} Latency counts from when a SET was due."),
    _snapshot("memory", "Extra memory during a save under SETs", "save-under-load", "extra_mb",
              "extra_mb", "rate", "save_seconds",
              notes=f"{_WRITES_NOTES} The figure is the greatest growth, looked at up to ten times "
                    "a second, of the server's resident size plus the private pages of its "
                    "child and of its proxy."),
    _snapshot("load", "Starting from a snapshot", "load", "load_seconds",
              "load_seconds", "cpu_seconds",
              notes="From starting the process until it answers DBSIZE, which must count every "
                    "key. Each server loads the file that it wrote, from the page cache."),
)}

CLUSTER_ROWS = {row.name: row for row in (
    _failover("kill", "killed"),
    _failover("freeze", "frozen", "It is woken once they have."),
    _failover("cut", "cut off", "Four more clients, with a proxy of their own for Stele, stay on "
                                "its side. The cut heals once the others' writes have resumed."),
    _change("handover", "A planned handover, under writes", Stage(shards=3), _LEDGER,
            "`stele-cluster failover`, or CLUSTER FAILOVER."),
    _change("move", "Growing from three shards to four, with 200k keys, under writes",
            Stage(shards=3, spare_shards=1), replace(_LEDGER, keys=200_000),
            "`stele-cluster rebalance`, or CLUSTER MIGRATESLOTS at each primary in turn."),
    _fill("fill", "", replace(_COPIED, rate=0)),
    _fill("fill-busy", ", under 20,000 SETs a second", _COPIED),
    Row("copies-get", f"Warm GET with two copies, {_SMALL_TITLE}", replace(_warm(_SMALL), shards=1),
        _SMALL, ("stele", "stele-single"), _READ_METRICS,
        tuple(Target(metric, "≤", 1.05, ("stele-single",))
              for metric in ("server_cpu_us", "proxy_cpu_us", "cpu_us")),
        (Target("one_sided", "≥", 0.99),), length=2,
        notes="Both are clusters of one shard. Server CPU is that of all its members."),
    _copied_set("set", _SMALL_TITLE, _SMALL),
    _copied_set("set-unpipelined", "256 B, 100k keys, 50 clients", replace(_SMALL, pipeline=1)),
)}

ROWS = {row.name: row for row in (
    _get("get-256", _SMALL_TITLE, _SMALL,
         Target("cpu_us", "≤", 0.75, BEST), Target("rate", "≥", 2, _TWEMPROXY)),
    # redis-benchmark counts latency in steps of 8 µs, too coarse for this row.
    replace(_get("get-one", "256 B, one client", _ONE, Target("p50_us", "≤", 1.05, BEST)),
            client="stele-load"),
    _get("get-64k", _MEDIUM_TITLE, _MEDIUM,
         Target("cpu_us", "≤", 1, BEST), Target("rate", "≥", 1.5, _TWEMPROXY)),
    _get("get-4m", _LARGE_TITLE, _LARGE, Target("cpu_us", "≤", 1.25, BEST),
         Target("cpu_us", "≤", 1, BEST, system="stele-near"), Target("rate", "≥", 1.5, _TWEMPROXY)),
    Row("first-4m", f"First GET of each value, {_LARGE_TITLE}", Stage(), _LARGE.sweep(reads=1),
        ("stele", *BEST), _READ_METRICS, (Target("server_cpu_us", "≤", 0.1, BEST),),
        prime=(_LARGE.sweep(reads=0),),
        notes="Each round empties the server, writes new keys, and reads each of them once."),
    Row("get-missing", f"GET of missing keys, beside {_SMALL_TITLE}",
        Stage(fill=(_SMALL.sweep(reads=0),)), _MISSING, ("stele", *BEST), _READ_METRICS,
        (Target("server_cpu_us", "≤", 0.05, BEST),), misses_expected=True),
    Row("first-256", "First GET of each value, 256 B, 1M keys, 50 clients, pipeline 16", Stage(),
        _UNREAD, ("stele", *BEST), _READ_METRICS, (Target("server_cpu_us", "≤", 0.1, BEST),),
        prime=(_UNREAD.sweep(reads=0),),
        notes="Each round empties the server, writes new keys, and reads each of them once."),
    Row("hmget", "HMGET of 5 of 10 fields of 32 B, 100k hashes, 50 clients, pipeline 16",
        Stage(fill=(_HASHES.sweep(reads=0),)), _HASHES, ("stele", *BEST), _READ_METRICS,
        (Target("server_cpu_us", "≤", 0.1, BEST),), notes="Hashes are drawn uniformly."),
    _set("set-256", _SMALL_TITLE, _SMALL, Target("server_cpu_us", "≤", 1, BEST),
         Target("rate", "≥", 1, _OVER_TCP), Target("cpu_us", "≤", 1, _OVER_TCP)),
    _small_set("set-unpipelined", "256 B, 100k keys, 50 clients", replace(_SMALL, pipeline=1)),
    replace(_small_set("set-one", "256 B, one client", _ONE), client="stele-load"),
    Row("set-crowded", f"SET beside 256 idle sessions, {_SMALL_TITLE}",
        Stage(fill=(_SMALL.sweep(reads=0),), warm=(_SMALL.sweep(reads=1),)),
        replace(_SMALL, reads=0), ("stele", "stele-crowded"), _WRITE_METRICS,
        (Target("server_cpu_us", "≤", 1.3, ("stele",), system="stele-crowded"),),
        notes="Every session renews its lease, and must acknowledge every slab that is reused."),
    _set("set-64k", _MEDIUM_TITLE, _MEDIUM,
         Target("server_cpu_us", "≤", 0.5, BEST), Target("rate", "≥", 0.85, BEST)),
    _set("set-4m", _LARGE_TITLE, _LARGE,
         Target("server_cpu_us", "≤", 0.8, BEST), Target("rate", "≥", 0.8, BEST)),
    _typical("typical-1", 1, Target("server_cpu_us", "≤", 0.12, BEST),
             Target("rate", "≥", 0.9, BEST), Target("p99_us", "≤", 1.5, BEST)),
    _typical("typical-16", 16, Target("server_cpu_us", "≤", 0.22, BEST),
             Target("rate", "≥", 0.8, BEST)),
    Row("sessions", "GET then EXPIRE, 256 B, 10k keys, 50 clients, two proxies",
        Stage(fill=(_SESSIONS.sweep(reads=0),), proxies=2), _SESSIONS, ("stele", *BEST),
        _READ_METRICS, (Target("one_sided", "≥", 0.95),),
        notes="Each client sends the EXPIRE for its last key with its next GET. A key's requests "
              "come through either proxy at random, and figures are for each command."),
    Row("full-cache", "A full cache: Zipf 0.9, median 1 KB, misses refilled, four proxies, 64 MB",
        Stage(maxmemory="64mb", policy="allkeys-lru", proxies=4), _FULL, ("stele", "valkey"),
        ("one_sided", "hit_ratio", "compacted_mb"), (Target("one_sided", "≥", 0.9),),
        prime=(_FULL,), once=True, misses_expected=True,
        notes="Sizes have σ = 1.2, so about a third of the 100k keys fit, and 7% of the requests "
              "are writes. The arena has its default size. The second 600,000 are counted."),
    _tail("tail-large", "10 MB values are read and written", _warm(_PROBE, _HUGE), _HUGE,
          notes="40 transfers of 10 MB a second, half of them writes."),
    _tail("tail-compact", "overwrites force compaction", _FRAGMENTED, _CHURN,
          Target("compacted_mb", ">", 0),
          notes="60,000 overwrites a second of 200k keys with log-normal sizes, in 128 MB. The "
                "verdict is void if Stele compacted nothing."),
    replace(_tail("tail-resize", "new keys grow the index", _warm(_PROBE), _GROWTH,
                  notes="100,000 new keys a second on top of 10,000, on fresh servers each round."),
            restart=True),
    Row("memory", "Memory: 1M keys of 20 B with TTLs, log-normal values (median 220 B)", Stage(),
        Load(keys=1_000_000, key_bytes=20, value_bytes=220, sigma=1, ttl_seconds=3600).sweep(0),
        ("stele", *BEST), ("overhead_bytes", "growth_bytes"),
        (Target("overhead_bytes", "≤", 0.48, _VALKEY),), once=True,
        notes="The server's whole resident size, less the bytes of keys and values, per key; and "
              "the same less its size when empty. Sizes have σ = 1. A proxy's descriptor cache has "
              "its own budget and is not counted."),
    Row("eviction", "Eviction: look-aside Zipf 0.99 over 1M keys, 273 B, allkeys-lru in 16 MB",
        Stage(maxmemory="16mb", policy="allkeys-lru"), _LOOK_ASIDE, ("stele", "valkey"),
        ("hit_ratio", "one_sided"), (Target("hit_ratio", "≥", 1, _VALKEY),),
        prime=(_LOOK_ASIDE,), once=True, misses_expected=True,
        notes="A miss is followed by a SET. Every system gets the same GETs at 60,000 a second, "
              "because Valkey's LRU clock counts whole seconds. The second 240,000 are counted."),
    *COMMAND_ROWS.values(),
    Row("plain-set", "`redis-benchmark -t set` with its default clients, size and key", Stage(),
        replace(_PLAIN, reads=0), ("stele", "redis"), _WRITE_METRICS, client="redis-benchmark",
        notes=_PLAIN_NOTES),
    Row("plain-get", "`redis-benchmark -t get` with its default clients, size and key", Stage(),
        _PLAIN, ("stele", "redis"), _READ_METRICS, client="redis-benchmark", notes=_PLAIN_NOTES),
    *RUN_ROWS.values(),
    _count("count-reads", "warm GET, 256 B, one client, pipeline 16", replace(_SMALL, keys=4096),
           "stele", Target("reads_per_get", "=", 1), Target("doorbells_per_batch", "=", 1)),
    _count("count-miss", "GET of a missing key, one client",
           replace(_MISSING, keys=500, pipeline=1), "stele", Target("doorbells_per_batch", "≤", 1),
           stage=_FEW_KEYS),
    _count("count-first", "first GET, 256 B, one client", replace(_SMALL, keys=500, pipeline=1),
           "stele", Target("doorbells_per_batch", "≤", 2), stage=_FEW_KEYS),
    _count("count-near", "warm GET, 64 KB, one client, near cache on", replace(_MEDIUM, keys=100),
           "stele-near", Target("bytes_per_get", "=", 8)),
    Row("count-writes", "Counts on the fake EFA device: SET, 256 B, one client, pipeline 16",
        Stage(fill=(_FEW_SETS,), fake_device=True, device_writes=True), _FEW_SETS, ("stele",),
        ("tcp_bytes", "write_doorbells_per_batch"),
        (Target("tcp_bytes", "=", 0), Target("write_doorbells_per_batch", "=", 1)), once=True,
        notes="Both programs have `--fabric-writes yes`. The doorbells are the proxy's, as the "
              "device counts them. The bytes are the kernel's count, in both directions, for the "
              "proxy's connection for commands. Plain efa is on a device that cannot write."),
    *OPERATION_ROWS.values(),
    *CLUSTER_ROWS.values(),
)}
