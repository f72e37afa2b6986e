"""The files in compose/. No container runs: each container's command is started as a process."""

import json
import os
import re
import shutil
import subprocess
import urllib.request
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
import yaml

from harness import BUILD_DIR, FABRICS, PRELOAD_LIBRARY, SOURCE_DIR, Lab, Node, Process, eventually
from harness.cache import docker_compose

FOLDER = SOURCE_DIR / "compose"
PASSWORD = "two words"
ETCD_ON_ARM = {"ETCD_UNSUPPORTED_ARCH": "arm64"}  # as in its image
FIXED_PORTS = [2379, 2380, *range(6379, 6385), 9121]


def compose_config(files: Sequence[str],
                   env: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    tool = shutil.which("docker-compose") or docker_compose()
    options = [word for name in files for word in ("--file", str(FOLDER / name))]
    return subprocess.run([tool, *options, "--profile", "benchmark", "config"], text=True,
                          env={"PATH": os.environ["PATH"], **env}, capture_output=True)


def services(files: Sequence[str], env: Mapping[str, str]) -> Any:
    done = compose_config(files, env)
    assert done.returncode == 0, done.stderr
    return yaml.safe_load(done.stdout.replace("$$", "$"))["services"]


class Pod:
    """Runs containers' commands, with free loopback ports and a folder in place of their own."""

    def __init__(self, lab: Lab, extra_env: Mapping[str, str] | None = None) -> None:
        self.lab = lab
        self.ports = {fixed: lab.free_port() for fixed in FIXED_PORTS}
        self.data = lab.folder / f"data-{self.ports[6380]}"
        self.data.mkdir()
        self._env = {"PATH": f"{BUILD_DIR}/bin:{os.environ['PATH']}", "STELE_LEASE_MS": "300",
                     "STELE_READ_TIMEOUT_MS": "5000", **(extra_env or {})}

    def _moved(self, text: str) -> str:
        moved = re.sub(r"\b\d{4}\b", lambda it: str(self.ports.get(int(it[0]), it[0])), text)
        return re.sub(r"^/data\b", str(self.data), moved).replace("0.0.0.0", "127.0.0.1")

    def _environment(self, env: Mapping[str, str]) -> dict[str, str]:
        return {**self._env, **{name: self._moved(value) for name, value in env.items()}}

    def start(self, command: Sequence[str], env: Mapping[str, str], port: int) -> Node:
        return self.lab.node(*map(self._moved, command), port=self.ports[port], wait=False,
                             env=self._environment(env),
                             password=env.get("STELE_REQUIREPASS") or None)

    def spawn(self, command: Sequence[str], env: Mapping[str, str]) -> Process:
        """For a client. Its program's own path is left as it is."""
        return self.lab.spawn(command[0], *map(self._moved, command[1:]),
                              env=self._environment(env))

    def run(self, command: Sequence[str], env: Mapping[str, str]) -> str | None:
        """The command's output, if it succeeds."""
        plain = {name: value for name, value in self._environment(env).items()
                 if name != "LD_PRELOAD"}
        done = self.lab.run(*map(self._moved, command), env=plain)
        return done.stdout + "\n" if done.returncode == 0 else None


def start_service(pod: Pod, service: Any, port: int) -> Node:
    form, script = service["healthcheck"]["test"]
    assert form == "CMD-SHELL"
    env = service["environment"]
    assert not pod.run(["sh", "-c", script], env), "healthy before it was started"
    node = pod.start(service["command"], env, port)
    node.wait_ready()
    assert pod.run(["sh", "-c", script], env)
    return node


def expect_restart_to_keep_data(server: Node, key: str) -> None:
    assert server.ask("SET", key, 1) == "OK"
    server.restart()
    assert server.ask("GETDEL", key) == b"1"


def expect_one_sided_benchmark(pod: Pod, config: Any, fabric: str) -> None:
    [volume] = config["server"]["volumes"]
    assert volume["type"] == "volume"
    assert volume["target"] == config["server"]["environment"]["STELE_DIR"]
    expect_restart_to_keep_data(start_service(pod, config["server"], 6380), "kept")
    start_service(pod, config["proxy"], 6379)
    output = pod.run(config["benchmark"]["command"], config["benchmark"]["environment"])
    assert output and f"fabric:{fabric}\n" in output
    assert re.search(r"^one_sided_gets:[1-9]", output, re.MULTILINE)


@pytest.mark.parametrize("password", ["", PASSWORD])
def test_compose_services(lab: Lab, password: str) -> None:
    config = services(["compose.yaml"], {"STELE_REQUIREPASS": password, "REQUESTS": "3000"})
    pod = Pod(lab)
    expect_one_sided_benchmark(pod, config, "local")

    exporter = pod.start(["prometheus-redis-exporter", *config["exporter"]["command"]],
                         config["exporter"]["environment"], 9121)
    exporter.wait_listening()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{exporter.address}/metrics") as page:
        assert b"\nredis_up 1\n" in page.read()
    exporter.kill()


def test_efa_override(lab: Lab) -> None:
    files = ["compose.yaml", "compose.efa.yaml"]
    assert "needs a password" in compose_config(files, {}).stderr
    config = services(files, {"STELE_REQUIREPASS": PASSWORD, "REQUESTS": "3000",
                              "STELE_MAXMEMORY": "64mb"})
    for name in ("server", "proxy"):
        assert "/dev/infiniband" in str(config[name]["devices"])
        assert config[name]["ulimits"]["memlock"] == {"soft": -1, "hard": -1}
    expect_one_sided_benchmark(Pod(lab, lab.environment(FABRICS["srd"])), config, "srd")


def kill_all(processes: Iterable[Process]) -> None:
    """etcd has no clean exit status, and without it the servers would take long to stop."""
    for process in processes:
        if process.running:
            process.kill()


def test_compose_cluster(lab: Lab) -> None:
    config = services(["compose.cluster.yaml"], {"STELE_REQUIREPASS": PASSWORD})
    pod = Pod(lab)
    tool = config["cluster"]
    creating = pod.spawn([*tool["entrypoint"], *tool["command"]], tool["environment"])
    servers = {}
    for name, service in config.items():
        if name.startswith("server-"):
            assert "etcd" in service["depends_on"]
            command = service["command"]
            servers[name[-1]] = pod.start(command, service["environment"],
                                          int(command[command.index("--port") + 1]))
    try:
        pod.spawn(config["etcd"]["command"], {**config["etcd"]["environment"], **ETCD_ON_ARM})
        assert creating.wait() == 0
        proxy = start_service(pod, config["proxy"], 6379)
        assert proxy.ask("MSET", "a", 1, "b", 2) == "OK"
        report = pod.run([*tool["entrypoint"], "status", "--json"], tool["environment"])
        assert report
        servers[json.loads(report)["shards"][0]["primary"]].stop()
        assert proxy.ask("MGET", "a", "b") == [b"1", b"2"]
    finally:
        kill_all(lab.processes)


def manifest(name: str, kind: str | None = None) -> Any:
    """By default, the file's last."""
    documents = yaml.safe_load_all((FOLDER / "kubernetes" / name).read_text())
    return [each for each in documents if kind in (None, each["kind"])][-1]


def container_env(container: Any, pod_name: str = "") -> dict[str, str]:
    def resolved(source: Any) -> str:
        fields = {"metadata.name": pod_name, "spec.nodeName": f"node-of-{pod_name}",
                  "status.podIP": "127.0.0.1"}
        return PASSWORD if "secretKeyRef" in source else fields[source["fieldRef"]["fieldPath"]]

    env: dict[str, str] = {}
    for source in container.get("envFrom", []):
        config_map = manifest("cluster/servers.yaml", "ConfigMap")
        assert source["configMapRef"]["name"] == config_map["metadata"]["name"]
        env.update(config_map["data"])
    for each in container.get("env", []):
        value = each.get("value") or resolved(each["valueFrom"])
        env[each["name"]] = re.sub(r"\$\((\w+)\)", lambda earlier: env[earlier[1]], value)
    return env


def test_kubernetes_manifests(lab: Lab) -> None:
    servers = manifest("servers.yaml")
    [server] = servers["spec"]["template"]["spec"]["containers"]
    _, proxy = manifest("app.yaml")["spec"]["template"]["spec"]["initContainers"]
    for container in (server, proxy):
        assert container["resources"]["limits"]["vpc.amazonaws.com/efa"] == 1

    [claim] = servers["spec"]["volumeClaimTemplates"]
    assert server["volumeMounts"] == [
        {"name": claim["metadata"]["name"], "mountPath": container_env(server)["STELE_DIR"]}]

    on_device = lab.environment(replace(FABRICS["srd"], device={}))
    proxy_env = container_env(proxy)
    for index in range(servers["spec"]["replicas"]):
        name = f"{servers['metadata']['name']}-{index}"
        pod, env = Pod(lab, on_device), container_env(server, name)
        node = pod.start(server["command"], env, 6380)
        node.wait_ready()
        assert pod.run(server["readinessProbe"]["exec"]["command"], env)
        if index == 0:
            expect_restart_to_keep_data(node, "b")
        huge_pages = server["resources"]["limits"]["hugepages-2Mi"]
        assert node.info("stele").number("arena_bytes") <= int(huge_pages.removesuffix("Gi")) << 30
        dns_name = f"{name}.{servers['spec']['serviceName']}:6380"
        proxy_env["STELE_SERVER"] = proxy_env["STELE_SERVER"].replace(dns_name, node.address)
    assert "stele-server" not in proxy_env["STELE_SERVER"]

    pod = Pod(lab, on_device)
    sidecar = pod.start(proxy["command"], proxy_env, 6379)
    sidecar.wait_ready()
    assert pod.run(proxy["livenessProbe"]["exec"]["command"], proxy_env)
    keys = [f"key:{number}" for number in range(100)]
    with sidecar.connect() as client:
        eventually(lambda: client.batch(("SET", key, key) for key in keys) == ["OK"] * len(keys),
                   "every slot has a server")
        assert client("MGET", *keys) == [key.encode() for key in keys]
        eventually(lambda: client("MGET", *keys) and client.info("stele").number("one_sided_gets"),
                   "the sidecar reads one-sided")
        assert client.info("stele")["fabric"] == "srd"


def test_kubernetes_cluster_and_its_rolling_update(lab: Lab) -> None:
    on_device = lab.environment(replace(FABRICS["srd"], device={}))
    etcd, servers = manifest("cluster/etcd.yaml"), manifest("cluster/servers.yaml")
    job = manifest("cluster/servers.yaml", "Job")
    [admitted] = manifest("cluster/etcd.yaml", "NetworkPolicy")["spec"]["ingress"][0]["from"]
    assert admitted["podSelector"]["matchExpressions"][0]["values"] == [
        each["spec"]["template"]["metadata"]["labels"]["app"] for each in (etcd, servers, job)]
    [member], [server], [creator] = (each["spec"]["template"]["spec"]["containers"]
                                     for each in (etcd, servers, job))
    _, proxy = manifest("app.yaml")["spec"]["template"]["spec"]["initContainers"]

    def pods_of(group: Any, env: Mapping[str, str]) -> dict[str, Pod]:
        return {f"{group['metadata']['name']}-{index}": Pod(lab, env)
                for index in range(group["spec"]["replicas"])}

    members, pods = pods_of(etcd, ETCD_ON_ARM), pods_of(servers, on_device)

    def env_of(container: Any, name: str = "") -> dict[str, str]:
        """With addresses in place of the names that the two Services give."""
        def address(found: re.Match[str]) -> str:
            return f"127.0.0.1:{({**members, **pods})[found[1]].ports[int(found[3])]}"

        return {variable: re.sub(r"\b((stele-\w+)-\d)\.\2:(\d+)", address, value)
                for variable, value in container_env(container, name).items()}

    def ready(name: str) -> bool:
        return bool(pods[name].run(server["readinessProbe"]["exec"]["command"],
                                   env_of(server, name)))

    try:
        for name, pod in members.items():
            pod.spawn(member["command"], env_of(member, name))
        nodes = {name: pod.start(server["command"],
                                 {**env_of(server, name), "STELE_MAXMEMORY": "32mb"}, 6380)
                 for name, pod in pods.items()}
        assert not ready("stele-server-0")
        assert Pod(lab).run(creator["command"], env_of(creator))
        sidecar = Pod(lab, on_device).start(proxy["command"], env_of(proxy), 6379)
        sidecar.wait_ready()
        keys = [f"key:{number}" for number in range(100)]
        with sidecar.connect() as client:
            assert client.batch(("SET", key, key) for key in keys) == ["OK"] * len(keys)
            for name, node in reversed(nodes.items()):
                node.restart()
                eventually(lambda: ready(name), f"{name} is ready")
                assert client("MGET", *keys) == [key.encode() for key in keys]
            before = client.info("stele")
            eventually(lambda: client("MGET", *keys) and
                       client.info("stele").since(before)["one_sided_gets"],
                       "the sidecar reads one-sided")
    finally:
        kill_all(lab.processes)


def test_the_application_runs_under_a_copy_of_stele_run(lab: Lab) -> None:
    spec = manifest("app.yaml")["spec"]["template"]["spec"]
    [volume], (copier, _), [app] = spec["volumes"], spec["initContainers"], spec["containers"]
    folder = lab.folder / "volume"
    folder.mkdir()

    def mounted(container: Any) -> list[str]:
        [mount] = container["volumeMounts"]
        assert mount["name"] == volume["name"]
        return [re.sub(f"^{mount['mountPath']}", str(folder), word)
                for word in container["command"]]

    # A build is laid out as the package lays out /usr.
    assert copier["workingDir"] == "/usr"
    subprocess.run(mounted(copier), cwd=BUILD_DIR, check=True)
    pod = Pod(lab)
    proxy = lab.proxy(lab.server(), port=pod.ports[6379])
    # --stat asks once a second, so the usual count of writes would take long.
    process = pod.spawn(mounted(app), {"STELE_RUN_AFTER": "1"})
    eventually(lambda: proxy.counter("bypass_clients") == 1, "the application is linked")
    assert str(folder / PRELOAD_LIBRARY) in Path(f"/proc/{process.pid}/maps").read_text()
    process.kill()


def test_a_pod_that_cannot_pin_its_memory_fails(lab: Lab) -> None:
    [server] = manifest("servers.yaml")["spec"]["template"]["spec"]["containers"]
    _, proxy = manifest("app.yaml")["spec"]["template"]["spec"]["initContainers"]
    pod = Pod(lab, lab.environment(replace(FABRICS["srd"], device={"MEMLOCK": "65536"})))
    nowhere = {"STELE_SERVER": f"127.0.0.1:{lab.free_port()}"}
    for node in (pod.start(server["command"], container_env(server, "stele-server-0"), 6380),
                 pod.start(proxy["command"], {**container_env(proxy), **nowhere}, 6379)):
        assert node.wait() > 0 and "cannot register" in node.log()


def test_pods_keep_to_one_zone_and_an_update_needs_no_spare_device() -> None:
    pods = [manifest(name)["spec"]["template"]
            for name in ("servers.yaml", "cluster/servers.yaml", "app.yaml")]
    for pod in pods:
        [rule] = pod["spec"]["affinity"]["podAffinity"][
            "requiredDuringSchedulingIgnoredDuringExecution"]
        assert rule["topologyKey"] == "topology.kubernetes.io/zone"
        # The first pod of all can be placed only by a rule that it matches itself.
        for other in pods:
            assert (rule["labelSelector"]["matchLabels"].items() <=
                    other["metadata"]["labels"].items())
    assert manifest("app.yaml")["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0


def test_dockerfile_command(lab: Lab) -> None:
    dockerfile = (FOLDER / "Dockerfile").read_text()
    for source in re.findall(r"^COPY ([^-\s]\S*)", dockerfile, re.MULTILINE):
        assert Path(SOURCE_DIR, source).exists()
    [command] = re.findall(r"^CMD (.*)", dockerfile, re.MULTILINE)
    Pod(lab).start(yaml.safe_load(command), {"STELE_PORT": "6380"}, 6380).wait_ready()
