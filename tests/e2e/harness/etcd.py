"""A real etcd of one or more members, on ports of the test's own."""

import base64
import http.client
import json
import shutil
import ssl
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from .lab import Flag, Lab
from .network import Host
from .pace import eventually, seconds
from .process import Process

PREFIX = "/stele/"
_IN_MEMORY = Path("/dev/shm")


def base64_of(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class EtcdMember(Process):
    """kill() and launch() keep its data. stop() is its end."""

    _PRELOADED = False

    def __init__(self, lab: Lab, host: Host | None, tls: ssl.SSLContext | None) -> None:
        # An election's timeout here is no match for a slow disk. A member sets aside 128 MB.
        roomy = _IN_MEMORY.is_dir() and shutil.disk_usage(_IN_MEMORY).free > 1 << 30
        self.data = Path(tempfile.mkdtemp(prefix="etcd-", dir=_IN_MEMORY if roomy else lab.folder))
        self.host, self.tls = host, tls
        self.ip, self.port = host.address if host else "127.0.0.1", lab.free_port()
        self.url = f"{'https' if tls else 'http'}://{self.ip}:{self.port}"
        self.peer_url = f"http://{self.ip}:{lab.free_port()}"
        super().__init__(["etcd"], lab.folder / f"etcd-{self.port}.log", {},
                         host.prefix if host else ())

    def call(self, path: str, request: dict[str, Any], token: str = "") -> dict[str, Any] | None:
        """The gateway's reply, or None if there is none within two seconds."""
        with closing(http.client.HTTPConnection(self.ip, self.port, seconds(2))) as connection:
            try:
                if self.host:
                    connection.sock = self.host.new_socket()
                    connection.sock.settimeout(seconds(2))
                    connection.sock.connect((self.ip, self.port))
                else:
                    connection.connect()
                if self.tls:
                    connection.sock = self.tls.wrap_socket(connection.sock, server_hostname=self.ip)
                connection.request("POST", f"/v3/{path}", json.dumps(request),
                                   {"Grpc-Metadata-Hasleader": "true",
                                    **({"Authorization": token} if token else {})})
                reply: dict[str, Any] = json.load(connection.getresponse())
            except (OSError, http.client.HTTPException):
                return None
        return reply

    def stop(self) -> None:
        """etcd has no clean exit status to check, and a leader would wait to hand over."""
        if self.running:
            self.kill()
        shutil.rmtree(self.data, ignore_errors=True)


class Etcd:
    """With `tls`, which is the context for the test's own calls, it takes only https. Its
    certificate is then among the `flags`."""

    def __init__(self, lab: Lab, *flags: Flag, members: int = 1, hosts: Sequence[Host] = (),
                 tls: ssl.SSLContext | None = None) -> None:
        self.members = [EtcdMember(lab, hosts[index] if hosts else None, tls)
                        for index in range(members)]
        self.urls = ",".join(member.url for member in self.members)
        self._root_password = ""
        peers = ",".join(f"{member.name}={member.peer_url}" for member in self.members)
        election_ms = 100 if members == 1 else 400
        for member in self.members:
            member.argv += map(str, [
                "--name", member.name, "--data-dir", member.data, "--initial-cluster", peers,
                "--listen-client-urls", member.url, "--advertise-client-urls", member.url,
                "--listen-peer-urls", member.peer_url, "--initial-advertise-peer-urls",
                member.peer_url, "--heartbeat-interval", round(seconds(election_ms / 5)),
                "--election-timeout", round(seconds(election_ms)), "--pre-vote",
                "--bcrypt-cost", 4, "--logger", "zap", "--log-level", "warn", *flags])
            member.env["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # 3.4 asks for it there
            lab.launch(member)
        self.wait_ready()

    def wait_ready(self) -> None:
        """Until each member that runs can read. None may be frozen or cut off."""
        for member in self.members:
            eventually(lambda: not member.running or self._try(member, "kv/range", {"key": "AA=="}),
                       f"{member.name} answers")

    def leader(self) -> EtcdMember:
        def find() -> EtcdMember | None:
            for member in self.members:
                status = self._try(member, "maintenance/status", {})
                if status and status.get("leader") == status["header"]["member_id"]:
                    return member
            return None

        found: EtcdMember = eventually(find, "etcd has a leader")
        return found

    def call(self, path: str, **request: Any) -> dict[str, Any]:
        """At any member that will answer. It may be sent more than once."""
        def first_reply() -> dict[str, Any] | None:
            return next(filter(None, (self._try(it, path, request) for it in self.members)), None)

        reply: dict[str, Any] = eventually(first_reply, f"etcd answers {path}")
        return reply

    def records(self, prefix: str = PREFIX) -> dict[str, Any]:
        """A cluster's keys, such as "shards/0", with their JSON parsed."""
        reply = self.call("kv/range", key=base64_of(prefix), range_end=base64_of(prefix[:-1] + "0"))
        return {base64.b64decode(pair["key"]).decode().removeprefix(prefix):
                json.loads(base64.b64decode(pair["value"])) for pair in reply.get("kvs", [])}

    def put(self, key: str, value: str, prefix: str = PREFIX) -> None:
        self.call("kv/put", key=base64_of(prefix + key), value=base64_of(value))

    def require_login(self, user: str, password: str) -> None:
        """That user may then use the cluster's keys, and no others."""
        root_password = f"root-{password}"
        for name, its_password in ("root", root_password), (user, password):
            self.call("auth/user/add", name=name, password=its_password,
                      options={"no_password": False})
            self.call("auth/role/add", name=name)
            self.call("auth/user/grant", user=name, role=name)
        self.call("auth/role/grant", name=user, perm={
            "permType": "READWRITE", "key": base64_of(PREFIX),
            "range_end": base64_of(PREFIX[:-1] + "0")})
        self.call("auth/enable")
        self._root_password = root_password

    def _try(self, member: EtcdMember, path: str, request: dict[str, Any]) -> dict[str, Any] | None:
        if not member.running or member.frozen:
            return None
        login = self._root_password and member.call(
            "auth/authenticate", {"name": "root", "password": self._root_password})
        reply = member.call(path, request, login.get("token", "") if login else "")
        return reply if reply and "header" in reply else None
