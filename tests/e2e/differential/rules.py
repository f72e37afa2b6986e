"""Draws ACL rules, and puts the answers about users into a form that can be compared."""

import hashlib
import random
import re
from typing import Any

_CATEGORIES = (b"keyspace read write set sortedset list hash string bitmap hyperloglog geo stream "
               b"pubsub admin fast slow blocking dangerous connection transaction scripting "
               b"READ").split()
_COMMANDS = (b"get GET set mget del exec eval evalsha sort hgetall zadd lpush client client|list "
             b"CLIENT|ID config config|get object|encoding script script|load script|debug debug "
             b"module module|list migrate save select publish xinfo|help acl acl|whoami").split()
_FIRST_ARGUMENTS = b"+select|0 +select|1 +get|string:0 +GET|STRING:0 +debug|sleep +ping|x".split()
_KEY_PATTERNS = (rb"* string* string:? hash* *:0 [ls]* *set* zset:0 places:* sketch:[01] w:* h:* "
                 rb"queue names ?* \string*").split()
CHANNELS = [b"a", b"ab", b"a*", b"b?", b"b1", b"*"]
_FLAGS = (b"on off ON nopass resetpass sanitize-payload skip-sanitize-payload clearselectors "
          b"reset").split()
_RESETS = b"allkeys resetkeys allchannels resetchannels allcommands nocommands +@all -@all".split()
_FAULTY = [b"", b"x", b"+", b"-", b"+@", b"+@x", b"+nothing", b"-get|x", b"+get|", b"+client|x",
           b"+client|list|x", b"+x|y", b"%X~a", b"%RR~a", b"%R", b"~a b", b"&a\nb", b"#abc",
           b"!" + b"A" * 64, b"(on)", b"(+get", b")", b"()", b"( +get  ~a )", b"(+nothing)",
           b"x\r\n+OK"]


def _selector_rule(choose: random.Random) -> bytes:
    pick, sign = choose.choice, choose.choice([b"+", b"-"])
    return pick([
        sign + b"@" + pick(_CATEGORIES), sign + b"@" + pick(_CATEGORIES), sign + pick(_COMMANDS),
        pick(_FIRST_ARGUMENTS), pick(_RESETS), b"&" + pick(CHANNELS), *[
            pick([b"~", b"~", b"%R~", b"%W~", b"%rw~"]) + pick(_KEY_PATTERNS)] * 2])


def _password_rule(choose: random.Random) -> bytes:
    password, mark = choose.choice([b"", b"one", b"two words"]), choose.choice(b">>#<!")
    hashed = hashlib.sha256(password).hexdigest().encode()
    return bytes([mark]) + (hashed if mark in b"#!" else password)


def any_rules(choose: random.Random) -> list[bytes]:
    """The arguments of one ACL SETUSER, of which some are faulty."""
    rules = []
    for _ in range(choose.randint(0, 5)):
        roll = choose.random()
        if roll < 0.6:
            rules.append(_selector_rule(choose))
        elif roll < 0.7:
            selector = b"(%b)" % b" ".join(_selector_rule(choose) for _ in range(3))
            rules += choose.choice([[selector], selector.split()])
        elif roll < 0.95:
            rules.append(choose.choice([_password_rule(choose), choose.choice(_FLAGS)]))
        else:
            return [*rules, choose.choice(_FAULTY)]
    return rules


def working_rights(choose: random.Random) -> list[bytes]:
    """Rules for a user who may do much, but not everything."""
    def selector() -> list[bytes]:
        keys = [choose.choice([b"~", b"~", b"%R~", b"%W~"]) + pattern
                for pattern in choose.sample(_KEY_PATTERNS[1:], 4)]
        return [*choose.choice([keys, keys, [b"%R~*", *keys], [b"~*"]]), b"+@all",
                b"-@" + choose.choice(_CATEGORIES), b"-" + choose.choice(_COMMANDS),
                choose.choice(_FIRST_ARGUMENTS)]

    return [*selector(), *(b"(%b)" % b" ".join(selector()) for _ in range(choose.randint(0, 1)))]


def has_agreed_keys(command: list[bytes]) -> bool:
    """False where Redis 7.0 checks other keys than the request uses. docs/acl.md lists these."""
    name, *rest = [word.upper() for word in command]
    if name.startswith(b"EVAL") and len(rest) > 2:
        return has_agreed_keys(rest[2:])
    if name == b"PFMERGE":
        return len(rest) != 1
    if name.startswith(b"GEORADIUS"):
        return rest.count(b"STORE") + rest.count(b"STOREDIST") <= 1
    # It takes whatever digits a malformed number of keys starts with.
    counts_keys = re.search(rb"MPOP|INTER|UNION|DIFF", name)
    return not counts_keys or not any(re.fullmatch(rb"[ +0]\d+|\d+[ .E].*|\d{10,}", word, re.S)
                                      for word in rest[:2])


def comparable(reply: Any) -> Any:
    """Redis lists single commands in its hash table's order, and 7.0 has no CLIENT SETINFO."""
    if isinstance(reply, dict):
        return {name: comparable(value) for name, value in reply.items()}
    if isinstance(reply, list):
        return [comparable(item) for item in reply]
    if not isinstance(reply, bytes):
        return reply
    return re.sub(rb"( [+-][^@ )][^ )]*)+", lambda run: b"".join(
        b" " + rule for rule in sorted(run[0].split()) if rule[1:] != b"client|setinfo"), reply)


def log_entries(reply: list[Any]) -> list[dict[bytes, Any]]:
    """The entries of ACL LOG under either protocol, without their ages and addresses."""
    entries = [entry if isinstance(entry, dict) else dict(zip(entry[::2], entry[1::2]))
               for entry in reply]
    for entry in entries:
        assert 0 <= float(entry.pop(b"age-seconds")) < 3600
        assert re.fullmatch(rb"id=\d+ addr=\S+ .* user=\S+ .*", entry.pop(b"client-info"))
    return entries
