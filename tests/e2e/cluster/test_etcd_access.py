"""An etcd that asks for TLS, a certificate and a password."""

import signal

from harness import Authority, Cluster, Etcd, Lab, eventually, program


def secured_etcd(lab: Lab, authority: Authority, *flags: str) -> Etcd:
    own = authority.issue("etcd", common_name=False)
    etcd = Etcd(lab, "--cert-file", own.cert_file, "--key-file", own.key_file,
                "--trusted-ca-file", authority.cert_file, "--client-cert-auth", *flags,
                tls=authority.client(own))
    etcd.require_login("stele", "hunter2")
    return etcd


def access(authority: Authority, name: str = "client", common_name: bool = False) -> list[str]:
    return ["--etcd-ca-cert-file", str(authority.cert_file),
            *authority.issue(name, common_name=common_name).flags("--etcd-"),
            "--etcd-user", "stele", "--etcd-password", "hunter2"]


def test_a_cluster_with_tls_everywhere_outlives_its_tokens(lab: Lab) -> None:
    """The servers' own certificates come from another authority than etcd's."""
    authority, ours = Authority(lab.folder), Authority(lab.folder, "ours")
    signer = authority.issue("signer")
    etcd = secured_etcd(lab, authority, "--auth-token",
                        f"jwt,priv-key={signer.key_file},sign-method=ES256,ttl=1s")
    certificate = ours.issue("node")
    cluster = Cluster(lab, shards=0, etcd=etcd, create=False, password="sesame",
                      etcd_flags=[*access(authority), *ours.flags(certificate)])
    servers = [cluster.add_server(tls=ours.client(certificate)) for _ in range(2)]
    cluster.run("create", "--shards", 1, "--copies", 2, "--failover-ms", 1000)
    proxy = cluster.add_proxy(*ours.flags(certificate))
    assert proxy.ask("SET", "k", 1) == "OK"

    token = etcd.call("auth/authenticate", name="stele", password="hunter2")["token"]
    eventually(lambda: "invalid auth token" in str(
        etcd.members[0].call("kv/range", {"key": "AA=="}, token)), "the servers' tokens expire")
    for server in servers:
        server.signal(signal.SIGHUP)
        eventually(lambda: server.log().count("the certificate for etcd") == 2, "a reload")
    old = cluster.primary_of(0)
    old.kill()
    cluster.wait_serving(0, other_than=old)
    assert proxy.ask("GET", "k") == b"1"
    assert not any("hunter2" in server.log() for server in servers)


def test_each_way_of_being_turned_away_is_named(lab: Lab) -> None:
    authority, stranger = Authority(lab.folder), Authority(lab.folder, "stranger")
    etcd = secured_etcd(lab, authority)
    good = access(authority)
    (lab.folder / "password").write_bytes(b"\xef\xbb\xbfhunter2\r\n")
    cases = [
        ([*good[:-2], "--etcd-password-file", "password"], "has not been created"),
        ([*good, "--etcd-password", "wrong"], "invalid user ID or password"),
        (good[:-4], "it asks for etcd-user and etcd-password"),
        ([*good, "--etcd-prefix", "/other/"], "permission denied"),
        ([*good, "--etcd-ca-cert-file", str(stranger.cert_file)], "its certificate is refused"),
        ([*good[:2], *good[-4:]], "certificate"),
        (access(authority, "named", common_name=True), "CommonName"),
        ([*good, "--etcd-key-file", "missing"], "etcd-key-file 'missing': No such file"),
    ]
    runs = [lab.spawn(program("stele-cluster"), "--etcd", etcd.urls, *flags, "status")
            for flags, _ in cases]
    assert [run.wait() for run in runs] == [2] * len(cases)
    for run, (_, complaint) in zip(runs, cases):
        assert complaint in run.log()


def test_servers_go_on_when_etcd_begins_to_ask_for_their_password(lab: Lab) -> None:
    cluster = Cluster(lab, etcd_flags=["--etcd-user", "stele", "--etcd-password", "hunter2"])
    cluster.etcd.require_login("stele", "hunter2")
    cluster.run("failover", 0)

    # A restart makes it forget the tokens that it gave out.
    [member] = cluster.etcd.members
    member.kill()
    member.launch()
    cluster.wait_healthy()
    cluster.run("failover", 0)
