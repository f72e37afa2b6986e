"""stele-cluster, on real servers and a real etcd."""

import re
import signal
from pathlib import Path

import pytest

from harness import Cluster, Etcd, Lab, Node, eventually, program

KEYS = [f"key:{number}" for number in range(300)]


def fill(proxy: Node) -> None:
    with proxy.connect() as client:
        assert set(client.batch(("SET", key, key) for key in KEYS)) == {"OK"}


def expect_all_keys(proxy: Node) -> None:
    assert proxy.ask("MGET", *KEYS) == [key.encode() for key in KEYS]
    assert proxy.ask("DBSIZE") == len(KEYS)


def refusal(cluster: Cluster, *words: str | int) -> str:
    """The command must fail, and write nothing."""
    def operators_keys() -> dict[str, object]:
        return {key: value if key in ("config", "plan") else None
                for key, value in cluster.etcd.records().items()}

    before = operators_keys()
    done = cluster.attempt(*words)
    assert done.returncode == 1 and operators_keys() == before
    return done.stderr


def test_create_keeps_copies_apart_and_says_what_it_lacks(lab: Lab) -> None:
    cluster = Cluster(lab, shards=0, create=False)
    create: list[str | int] = ["create", "--shards", 2, "--copies", 2, "--failover-ms", 1000]
    done = cluster.attempt("status")
    assert done.returncode == 2 and "has not been created" in done.stdout
    assert "has not been created" in refusal(cluster, "rebalance", "--shards", 2)

    for host in "one", "one", "one", "two", "two":
        last = cluster.add_server(host_id=host)
    last.kill()
    assert re.search("4 spares .* at most 2 of them on one host.* found 3 on one, 1 on two; "
                     "s4 does not answer", refusal(cluster, *create))

    waiting = cluster.spawn(*create, "--wait-seconds", 60)
    last.start()
    assert waiting.wait() == 0 and "the cluster is serving" in waiting.log()
    report = cluster.status()
    assert (report["health"], report["copies"], report["failover_ms"]) == ("healthy", 2, 1000)
    assert [shard["slots"] for shard in report["shards"]] == ["0-8191", "8192-16383"]
    assert sorted((server["role"], server["host_id"]) for server in report["servers"]) == [
        ("primary", "one"), ("primary", "two"), ("replica", "one"), ("replica", "two"),
        ("spare", "one")]

    config = cluster.etcd.records()["config"]
    assert "creating" not in cluster.run(*create)
    assert "exists already" in refusal(cluster, "create", "--shards", 1, "--copies", 2)
    assert cluster.etcd.records()["config"] == config
    table = cluster.run("status")
    assert re.search(r"^1 +8192 +1 +s\d +s\d +yes$", table, re.MULTILINE)
    assert table.endswith("healthy: 2 shards, 2 copies of each, failover after 1000 ms\n")
    assert config["secret"] not in table + str(report) + "".join(it.log() for it in lab.processes)

    # The spare is no use to a shard whose other copy is on its host.
    victim = next(server for server in cluster.replicas_of(0) + cluster.replicas_of(1)
                  if "two" in server.argv)
    assert "on a host other than one" in refusal(cluster, "drain", cluster.name_of(victim))
    victim.kill()
    done = cluster.attempt("status")
    assert done.returncode == 1
    assert re.search(f"{cluster.name_of(victim)} .*does not answer", done.stdout)
    assert "needs a spare on a host other than one" in done.stdout


def test_rebalance_drain_and_failover_keep_every_key(lab: Lab) -> None:
    cluster = Cluster(lab, shards=1, copies=2, spares=2)
    proxy = cluster.add_proxy()
    fill(proxy)
    assert "it takes 4 spares" in refusal(cluster, "rebalance", "--shards", 3)

    interrupted = cluster.spawn("rebalance", "--shards", 2)
    eventually(lambda: "shards/1" in cluster.etcd.records(), "the plan is written")
    if interrupted.running:
        interrupted.signal(signal.SIGTERM)
    interrupted.wait()
    assert "rebalancing" not in cluster.run("rebalance", "--shards", 2)
    assert [cluster.record(shard)["slots"] for shard in range(2)] == ["0-8191", "8192-16383"]
    assert all(len(cluster.members_of(shard)) == 2 for shard in range(2))
    expect_all_keys(proxy)

    [heir] = cluster.replicas_of(1)
    assert f"{cluster.name_of(heir)} is the primary of shard 1" in cluster.run("failover", 1)
    assert cluster.primary_of(1) is heir
    assert "no shard 2" in refusal(cluster, "failover", 2)

    cluster.run("rebalance", "--shards", 1)
    assert cluster.record(0)["slots"] == "0-16383" and not cluster.members_of(1)
    expect_all_keys(proxy)

    assert [spare.info("stele")["cluster_role"] for spare in cluster.spares()] == ["spare"] * 2
    old = cluster.primary_of(0)
    name = cluster.name_of(old)
    assert "no server is called nobody" in refusal(cluster, "drain", "nobody")
    cluster.run("drain", name)
    assert old not in cluster.members_of(0) and len(cluster.members_of(0)) == 2
    assert "draining" not in cluster.run("drain", name)
    assert f"{name} has been drained" in cluster.status()["notes"]
    assert "it takes 2 spares" in refusal(cluster, "rebalance", "--shards", 2)
    expect_all_keys(proxy)

    # A restart ends the drain, and the shard that was removed comes back.
    old.restart()
    cluster.run("rebalance", "--shards", 2, "--wait-seconds", 30)
    assert old in cluster.members_of(1)
    expect_all_keys(proxy)


def test_forget_says_what_the_last_member_takes_with_it(lab: Lab) -> None:
    cluster = Cluster(lab, shards=1, copies=1, spares=1, failover_ms=500)
    only, [spare] = cluster.primary_of(0), cluster.spares()
    name = cluster.name_of(only)
    assert only.ask("SET", "k", 1) == "OK"
    assert "no replica to take over" in refusal(cluster, "failover", 0)
    assert "still answers" in refusal(cluster, "forget", name, "--force")

    only.kill()
    done = cluster.attempt("status")
    assert done.returncode == 2
    assert re.search(f"shard 0 is not serving: its primary {name} does not answer .* no replica",
                     done.stdout)
    done = cluster.attempt("create", "--shards", 1, "--copies", 1, "--stall-seconds", 1)
    assert done.returncode == 1 and "no progress in 1 s: shard 0 is not serving" in done.stderr

    assert re.search("last member of shard 0.* 16384 slots .*--force",
                     refusal(cluster, "forget", name))
    assert f"forgot {name}" in cluster.run("forget", name, "--force")
    assert "nothing to forget" in cluster.run("forget", name)
    assert cluster.wait_serving(0) is spare and spare.ask("GET", "k") is None
    assert [server["name"] for server in cluster.status()["servers"]] == [cluster.name_of(spare)]


def test_a_record_that_it_cannot_read_is_named(lab: Lab) -> None:
    etcd = Etcd(lab)
    etcd.put("config", '{"format": 2}', prefix="/later/")
    env = {"STELE_ETCD": etcd.urls}
    done = lab.run(program("stele-cluster"), "status", "--etcd-prefix", "/later", env=env)
    assert done.returncode == 2 and "'config' is in format 2" in done.stdout
    assert "not been created" in lab.run(program("stele-cluster"), "status", env=env).stdout


def test_status_without_etcd_is_unknown(lab: Lab) -> None:
    address = f"127.0.0.1:{lab.free_port()}"
    done = lab.run(program("stele-cluster"), "--etcd", address, "status", "--json")
    assert done.returncode == 2 and '"health": "unknown"' in done.stdout
    assert f"etcd at {address}: Connection refused" in done.stdout


@pytest.mark.parametrize("words,complaint", [
    ("", "expected create, status"),
    ("hunter2", "expected create, status"),
    ("create --shards 2", "expected create --shards N --copies M"),
    ("create --shards 101 --copies 1", "--shards '101': argument must be between 1 and 100"),
    ("create --shards=1 --copies=6", "between 1 and 5"),
    ("rebalance --shards 2 --copies 2", "expected rebalance --shards N"),
    ("drain", "expected drain NAME"),
    ("drain a/b", "not a name"),
    ("failover first", "a shard's number"),
    ("status --force", "expected status"),
    ("status --etcd-pasword=hunter2", "unknown option --etcd-pasword"),
    ("status --etcd http://me:hunter2@localhost", "set etcd-user and etcd-password"),
    ("status --etcd-user", "needs a value"),
])
def test_a_wrong_command_line_is_refused(lab: Lab, words: str, complaint: str) -> None:
    done = lab.run(program("stele-cluster"), "--etcd", f"127.0.0.1:{lab.free_port()}",
                   *words.split())
    assert done.returncode == 2 and complaint in done.stderr and "hunter2" not in done.stderr


def server_settings(lab: Lab, *flags: str | Path) -> tuple[dict[str, str], str]:
    """Nothing is dialled."""
    done = lab.run(program("stele-server"), *flags, "--print-config")
    assert "hunter2" not in done.stdout + done.stderr
    return dict(line.split(" ", 1) for line in done.stdout.splitlines()), done.stderr


@pytest.mark.parametrize("flags,complaint", [
    ("--name=", "needs a name"),
    ("--name a/b", "letters, digits"),
    ("--host-id -x", "starting with a letter or a digit"),
    ("--slots 0-100", "slots cannot be set with etcd"),
    ("--replicaof localhost 1", "replicaof cannot be set with etcd"),
    ("--bind 0.0.0.0", "set announce"),
    ("--bind 127.0.0.1 ::*", "set announce"),
    ("--bind * --announce 0.0.0.0", "others cannot dial"),
    ("--announce [0::0]:7000", "others cannot dial"),
    ("--announce a:b", "port must be a number"),
    ("--etcd etcd.invalid", "listens only on loopback"),
    ("--bind 192.0.2.1", "in protected mode"),
    ("--port 0 --unixsocket s", "needs a port or a tls-port"),
    ("--tls-replication yes", "dial each other's tls-port"),
    ("--etcd redis://localhost", "must start with http://"),
    ("--etcd localhost/v3", "etcd-prefix"),
    ("--etcd https://localhost", "mix http:// and https://"),
    ("--etcd-ca-cert-file ca.crt", "its URLs are http://"),
    ("--etcd-password hunter2", "go together"),
    ("--etcd-prefix=", "printable characters"),
])
def test_a_server_refuses_settings_that_cannot_work(lab: Lab, flags: str, complaint: str) -> None:
    settings, error = server_settings(lab, "--etcd", "localhost:1", "--name", "a", *flags.split())
    assert not settings and complaint in error


def test_a_servers_settings_as_people_write_them(lab: Lab) -> None:
    path = lab.folder / "server.conf"
    path.write_bytes("\ufeffmin-slaves-to-write 1\r\netcd HTTP://[::1]:1/, localhost\r\n"
                     "name a.b\r\netcd-user me\r\netcd-password hunter2\r\n"
                     "etcd-prefix /mine".encode())
    settings, _ = server_settings(lab, path)
    assert settings["etcd"] == "http://[::1]:1,http://localhost:2379"
    assert (settings["etcd-prefix"], settings["min-replicas-to-write"]) == ("/mine/", "1")
    assert settings["host-id"] == server_settings(lab, path)[0]["host-id"] != '""'
    assert "only a server in a cluster" in server_settings(lab, "--min-replicas-to-write", "1")[1]


def test_min_replicas_cannot_be_set_outside_a_cluster(endpoint: Node) -> None:
    assert "only a server in a cluster" in endpoint.ask(
        "CONFIG", "SET", "min-replicas-to-write", 1).text


def test_a_server_announces_what_it_is_told_to(lab: Lab) -> None:
    cluster = Cluster(lab, shards=0, create=False)
    port = lab.free_port()
    cluster.add_server("--announce", f"localhost:{port}")
    registration = cluster.etcd.records()["servers/s0"]
    assert (registration["host"], registration["port"]) == ("localhost", port)
