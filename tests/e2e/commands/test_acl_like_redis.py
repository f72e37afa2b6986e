"""Gives redis-server and Stele the same users and the same requests. The answers must agree."""

import random
import shlex
from collections import Counter
from collections.abc import Iterator

import pytest

from differential import grammar, rules
from differential.generator import Command, Generator
from differential.twins import Twins, brief
from harness import Client, Lab, Node, Shared, count
from like_redis import assert_like_redis, require_redis_7_0

pytestmark = pytest.mark.xdist_group("acl-like-redis")

PROXY_USER = "--user", "proxy", "on", ">proxy", "~*", "&*", "+@all"
PLAIN_DEFAULT = "on", "nopass", "~*", "&*", "+@all", "clearselectors"


def start(lab: Lab) -> dict[str, Node]:
    slots = "0-16383", "0-8191", "8192-16383"
    whole, *shards = [lab.server("--slots", own, *PROXY_USER, lease_ms=600, wait=False)
                      for own in slots]
    for server in whole, *shards:
        server.wait_listening()
    login = "--server-user", "proxy", "--server-password", "proxy"
    return {"redis": lab.redis("--hz", 500, *PROXY_USER), "server": whole,
            "proxy": lab.proxy(whole, *login), "shards": lab.proxy(shards, "--threads", 2, *login)}


@pytest.fixture
def nodes(shared: Shared, request: pytest.FixtureRequest) -> Iterator[dict[str, Node]]:
    nodes = shared.borrow(request, "acl-like-redis", start)
    require_redis_7_0(nodes["redis"])
    yield nodes
    for name in "redis", "server", "shards":
        with nodes[name].connect() as client:
            users = set(client.batch(["AUTH proxy proxy", "ACL USERS"])[1]) - {b"default", b"proxy"}
            assert client.batch([("ACL", "DELUSER", "nobody", *users), "ACL LOG RESET", "FLUSHALL",
                                 ("ACL", "SETUSER", "default", *PLAIN_DEFAULT)])[1:] == ["OK"] * 3


def agree(twins: Twins, *command: bytes) -> None:
    expected, actual = (rules.comparable(client(*command)) for client in (twins.redis, twins.stele))
    assert actual == expected, brief(list(command))


def agree_on_log(twins: Twins) -> int:
    expected, actual = (rules.log_entries(client("ACL", "LOG", 1000))
                        for client in (twins.redis, twins.stele))
    assert actual == expected
    twins.run([[b"ACL", b"LOG", b"RESET"]])
    return len(actual)


@pytest.mark.parametrize("name, protocol", [("server", 2), ("proxy", 3), ("shards", 2)])
def test_rules_are_taken_and_described_as_in_redis(nodes: dict[str, Node], name: str,
                                                   protocol: int) -> None:
    choose = random.Random(name)
    admins = Twins(nodes["redis"], nodes[name], protocol)
    visitors = Twins(nodes["redis"], nodes[name], protocol)
    for step in range(count(400)):
        user = b"user%d" % (step // 10)
        admins.run([[b"ACL", b"SETUSER", user, *rules.any_rules(choose)]], exactly=True)
        agree(admins, b"ACL", b"GETUSER", user)
        visitors.run([[b"AUTH", user, choose.choice([b"", b"one", b"two words"])],
                      [b"ACL", b"WHOAMI"], [b"CLIENT", b"GETNAME"], [b"GET", b"string:0"],
                      [b"PUBLISH", choose.choice(rules.CHANNELS), b"m"], [b"RESET"]], exactly=True)
        admins.run([[b"ACL", b"DRYRUN", user, verb, *choose.choices(rules.CHANNELS, k=2)]
                    for verb in (b"SUBSCRIBE", b"PSUBSCRIBE", b"SSUBSCRIBE", b"SPUBLISH",
                                 b"PUNSUBSCRIBE")], exactly=True)
    agree(admins, b"ACL", b"LIST")
    agree(admins, b"ACL", b"USERS")
    assert agree_on_log(admins) > 10


def requests(generator: Generator, number: int) -> list[Command]:
    return [command for _ in range(number)
            for command in generator.commands(generator.random.choice(grammar.FAMILIES))
            if rules.has_agreed_keys(command)]


def compare_rights(redis: Node, stele: Node, protocol: int, seed: int, users: int) -> None:
    generator = Generator(seed)
    admins = Twins(redis, stele, protocol)
    admins.run([[b"SCRIPT", b"FLUSH"]])
    refusals = 0
    for _ in range(users):
        # The generator counts on these two, to settle what Redis leaves to chance.
        admins.run([[b"ACL", b"SETUSER", b"app", b"reset", b"on", b"nopass",
                     *rules.working_rights(generator.random),
                     b"(+zadd ~no?such?key)", b"(+exists ~*)"]], exactly=True)
        twins = Twins(redis, stele, protocol)
        twins.run([[b"AUTH", b"app", b""]])
        for depth in 1, 1, 5, 20, 40:
            admins.run(requests(generator, 3))
            twins.run(requests(generator, depth))
        admins.run([[b"ACL", b"DRYRUN", b"app", *command] for command in requests(generator, 20)],
                   exactly=True)
        refusals += agree_on_log(admins)
    admins.compare_contents()
    assert refusals > 5 * users


@pytest.mark.parametrize("name, protocol", [("server", 3), ("proxy", 2)])
def test_requests_are_refused_as_in_redis(nodes: dict[str, Node], name: str, protocol: int) -> None:
    compare_rights(nodes["redis"], nodes[name], protocol, seed=protocol, users=count(40))


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(100, 120))
def test_many_seeds(nodes: dict[str, Node], seed: int) -> None:
    compare_rights(nodes["redis"], nodes["proxy"], 2 + seed % 2, seed, users=count(200))


def test_categories_are_those_of_redis(nodes: dict[str, Node]) -> None:
    redis, stele = nodes["redis"].connect(), nodes["proxy"].connect()
    assert stele("ACL", "CAT") == redis("ACL", "CAT")
    for category in redis("ACL", "CAT"):
        assert set(stele("ACL", "CAT", category)) - {b"client|setinfo"} \
            == set(redis("ACL", "CAT", category)), category


APP = "ACL SETUSER app reset on >pw "
SESSIONS = [
    "ACL; ACL x; ACL CAT x; ACL CAT a b; ACL GENPASS 0; ACL GENPASS 4097; ACL GENPASS x; "
    "ACL GENPASS 1 2; ACL LOG x; ACL LOG 1 2; ACL LOG -1; ACL LOAD; ACL SAVE; ACL GETUSER x; "
    "ACL DELUSER x default; ACL SETUSER 'a b'; ACL DRYRUN x GET k; ACL DRYRUN default x; "
    "ACL DRYRUN default GET; ACL DRYRUN default CLIENT x; ACL WHOAMI; CLIENT KILL USER x",
    APP + "+@all ~{a}*; AUTH app x; AUTH app pw; MSET {a}1 1 b 2; MGET {a}1 b; GET {a}1; RESET; "
    "ACL WHOAMI; EXISTS {a}1",
    APP + "+@all ~{a}* -exec; AUTH app pw; EXEC; MULTI; SET {a}1 1; EXEC; GET {a}1; DISCARD",
    APP + "+@all ~{a}* -multi; AUTH app pw; MULTI; GET {a}1; EXEC",
    APP + "+@all ~{a}* -client; AUTH app pw; MULTI; CLIENT LIST; GET {a}1; EXEC; MULTI; GET b; "
    "GET {a}1; EXEC; WATCH {a}1; GET b; BLPOP b 0; UNWATCH",
    APP + "+@all ~{a}*; AUTH app pw; CLIENT REPLY SKIP; GET b; GET b; CLIENT REPLY OFF; GET b; "
    "AUTH default x; CLIENT REPLY ON; GET b",
    APP + "+@all &a* &b; AUTH app pw; SUBSCRIBE c; SUBSCRIBE ab c; PSUBSCRIBE ab*; PSUBSCRIBE a*; "
    "SUBSCRIBE b; SUBSCRIBE c; GET k; PING; UNSUBSCRIBE c",
    APP + "+@all %R~{a}* &a; AUTH app pw; EVAL 'return redis.call(\"set\", \"{a}1\", 1)' 0; "
    "EVAL 'return redis.pcall(\"publish\", \"b\", 1)' 0; EVAL 'return 1' 1 {a}1; "
    "EVAL_RO 'return 1' 1 {a}1; EVAL 'return redis.acl_check_cmd(\"get\", \"{a}\")' 0; "
    "EVAL 'return redis.acl_check_cmd(\"set\", \"{a}\")' 0; "
    "EVAL 'return redis.acl_check_cmd(\"get\")' 0; EVAL 'return redis.call(\"acl\", \"whoami\")' 0",
    "FUNCTION LOAD REPLACE '#!lua name=l\nredis.register_function(\"f\", function() "
    "return redis.call(\"time\") end)'; " + APP + "+fcall; AUTH app pw; FCALL f 0",
    APP + "+@all ~{a}*; AUTH app pw; SORT {a}l BY nosort; SORT {a}l BY {a}*; SORT {a}l GET #; "
    "SORT {a}l STORE b; ACL SETUSER app %R~*; SORT {a}l BY {a}* GET {a}*",
    APP + "+@all ~*; AUTH app pw; ACL SETUSER app off; GET k; AUTH app pw; ACL DELUSER app; PING",
    "ACL SETUSER default >pw; GET k; RESET; GET k; HELLO 3; AUTH x; AUTH pw; GET k; "
    "ACL SETUSER default off; RESET; AUTH pw; AUTH proxy proxy; ACL SETUSER default on nopass; "
    "RESET; GET k; AUTH pw",
    "ACL SETUSER default -get resetkeys ~{a}*; GET {a}1; STRLEN b; STRLEN {a}1; "
    "ACL SETUSER default +@all ~*; GET b",
    "CONFIG SET acl-pubsub-default allchannels; ACL SETUSER new (+get); ACL GETUSER new; "
    "CONFIG SET acl-pubsub-default resetchannels; CONFIG GET acl-pubsub-default; "
    "CONFIG GET acllog-max-len; CONFIG GET aclfile; CONFIG SET acl-pubsub-default x",
]
# A transaction cannot reach every shard.
ON_ONE_SERVER = [
    APP + "+@all ~*; AUTH app pw; MULTI; GET k; ACL SETUSER app -get resetkeys; GET k; STRLEN k; "
    "PUBLISH c m; EXEC",
    APP + "+@all ~*; AUTH app pw; MULTI; ACL SETUSER app -client -info; INFO; CLIENT LIST; EXEC; "
    "CLIENT ID",
]


@pytest.mark.parametrize("name", ["server", "proxy", "shards"])
def test_sessions_go_as_in_redis(nodes: dict[str, Node], name: str) -> None:
    assert_like_redis(nodes[name], nodes["redis"], SESSIONS + ON_ONE_SERVER * (name != "shards"))
    # Each shard counts its own repeats.
    expected, actual = (
        Counter(tuple(value for field, value in entry.items() if field != b"count")
                for entry in rules.log_entries(node.ask("ACL", "LOG", 1000))
                for _ in range(entry[b"count"])) for node in (nodes["redis"], nodes[name]))
    assert actual == expected and len(actual) > 10


IN_TRANSACTIONS = ("GET {a}1; GET {a}2; SET {a}1 v; SET {a}2 v; PING; CLIENT GETNAME; "
                   "PUBLISH c2 m; ACL WHOAMI; CLIENT NO-EVICT on").split("; ")
OUTSIDE = IN_TRANSACTIONS + (
    "AUTH a pw; AUTH b pw; AUTH a no; RESET; MGET {a}1 {a}2; WATCH {a}1; UNWATCH; SELECT 1; "
    "CLIENT REPLY SKIP; CLIENT REPLY OFF; CLIENT REPLY ON; SUBSCRIBE c1; SUBSCRIBE c2; DBSIZE; "
    "UNSUBSCRIBE c1 c2; CLIENT TRACKING on OPTIN; CLIENT TRACKING off; CONFIG GET aclfile; "
    "ACL SETUSER b >pw; EVAL return(redis.call('get',ARGV[1])) 1 {a}1 {a}2").split("; ")


@pytest.mark.parametrize("name", ["proxy", "shards"])
def test_rights_mix_with_a_connections_modes_as_in_redis(nodes: dict[str, Node], name: str) -> None:
    choose = random.Random(name)
    sessions = [["ACL SETUSER a on >pw +@all ~{a}1 &c1 -config -client|getname",
                 "ACL SETUSER b on >pw +@all ~{a}2 &c2 -exec -client|no-evict -ping"]]
    for _ in range(count(200)):
        session = [choose.choice(["AUTH a pw", "AUTH b pw"])]
        for _ in range(choose.randint(2, 10)):
            session += [choose.choice(OUTSIDE)] if choose.random() < 0.8 else [
                "CLIENT REPLY ON", "MULTI", *choose.choices(IN_TRANSACTIONS, k=2),
                choose.choice(["EXEC", "EXEC", "DISCARD"])]
        # Redis does not close a client that quits with its replies off.
        sessions.append([*session, "RESET", "RESET"])
    assert_like_redis(nodes[name], nodes["redis"],
                      [[command.split() for command in session] for session in sessions])


@pytest.mark.parametrize("name", ["server", "proxy", "shards"])
def test_the_same_clients_are_closed_as_in_redis(nodes: dict[str, Node], name: str) -> None:
    def survivors(node: Node, change: str) -> list[str]:
        admin = node.connect()
        assert admin(*(APP + "+@all ~* &a* &b").split()) == "OK"
        clients: dict[str, Client] = {}
        for request in "PING", "SUBSCRIBE ab", "SUBSCRIBE b", "PSUBSCRIBE a*", "SSUBSCRIBE ab":
            clients[request] = node.connect()
            clients[request].batch(["AUTH app pw", request])
        outcome = [str(admin(*shlex.split(change)))]
        for request, client in clients.items():
            with client:
                client.send("QUIT")
                outcome += [request] * (client.read_to_end() == b"+OK\r\n")
        return outcome

    for change in ("ACL SETUSER app resetchannels &a*", "ACL SETUSER app resetchannels &a? &b",
                   "ACL SETUSER app resetchannels (&*)", "ACL SETUSER app off -@all resetpass",
                   "ACL SETUSER app reset", "ACL DELUSER app", "CLIENT KILL USER app"):
        assert survivors(nodes[name], change) == survivors(nodes["redis"], change), change
