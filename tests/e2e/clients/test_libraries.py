"""Client libraries do ordinary cache work at the proxy, with only the port changed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from harness import LARGE, Lab, Stack, count, value_of
from harness.cache import node_modules

NODE_PACKAGES = "redis@6.4.0", "ioredis@6.2.0"


@pytest.fixture
def redis_py(stele: Stack) -> Any:
    return pytest.importorskip("redis").Redis(stele.proxy.ip, stele.proxy.port, db=3)


@pytest.fixture
def django_cache(stele: Stack) -> Any:
    settings = pytest.importorskip("django.conf").settings
    if not settings.configured:
        settings.configure()
    backend = pytest.importorskip("django_redis.cache").RedisCache
    return backend(f"redis://{stele.proxy.address}/2", {"KEY_PREFIX": "site"})


def test_redis_py_caches(stele: Stack, redis_py: Any) -> None:
    page = value_of("page", LARGE)
    assert redis_py.set("page", page, ex=100) and redis_py.set("page", "x", nx=True) is None
    stele.proxy.warm("page", db=3)
    assert redis_py.mget("page", "missing") == [page, None]
    assert 0 < redis_py.ttl("page") <= 100
    assert (redis_py.incrby("n", 5), redis_py.decrby("n", 2)) == (5, 3)
    assert sorted(redis_py.scan_iter()) == [b"n", b"page"]
    assert redis_py.info()["db3"]["keys"] == 2
    assert redis_py.delete("page", "n") == 2 and redis_py.get("page") is None


@pytest.mark.parametrize("transaction", [True, False])
def test_redis_py_pipelines(redis_py: Any, transaction: bool) -> None:
    batch = redis_py.pipeline(transaction=transaction)
    batch.get("k").set("k", 1).incr("k").get("k").hset("h", "f", "v").hgetall("h")
    assert batch.execute() == [None, True, 2, b"2", 1, {b"f": b"v"}]


def test_redis_pys_default_pipeline_of_reads_is_one_sided(stele: Stack, redis_py: Any) -> None:
    assert redis_py.set("k", "v") and redis_py.hset("h", "f", "w")

    def read() -> None:
        batch = redis_py.pipeline().get("k").hmget("h", "f", "g").exists("missing")
        assert batch.execute() == [b"v", [b"w", None], 0]

    grown = stele.proxy.measure(read, prepare=lambda: stele.proxy.warm("k", db=3))
    assert (grown["one_sided_reads"], grown["server_reads"]) == (3, 0)


def test_redis_py_locks_and_watches_lose_no_update(redis_py: Any) -> None:
    def add_if_unchanged(batch: Any) -> None:
        seen = int(batch.get("watched") or 0)
        batch.multi()
        batch.set("watched", seen + 1)

    def add(_: int) -> None:
        with redis_py.lock("lock", timeout=100, sleep=0.002) as lock:
            assert lock.extend(10)
            redis_py.set("locked", int(redis_py.get("locked") or 0) + 1)
        redis_py.transaction(add_if_unchanged, "watched")

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(count(60))))
    assert redis_py.mget("locked", "watched", "lock") == [b"%d" % count(60)] * 2 + [None]


def test_django_redis(stele: Stack, django_cache: Any) -> None:
    cache, user = django_cache, {"name": "ünïcode", "roles": [1, 2]}
    assert cache.set("user", user, timeout=100) and not cache.add("user", "other")
    stele.proxy.warm("site:1:user", db=2)
    assert cache.get("user") == user and cache.get_or_set("made", lambda: 7) == 7
    cache.set_many({"a": 1, "b": [2]}, timeout=50)
    assert cache.get_many(["a", "b", "c"]) == {"a": 1, "b": [2]}
    assert cache.incr("a", 4) == 5 and 0 < cache.ttl("a") <= 50
    assert cache.persist("a") and cache.ttl("a") is None and cache.touch("b", 10)
    with cache.lock("job"):
        assert not cache.lock("job").acquire(blocking=False)
    assert sorted(cache.keys("*")) == ["a", "b", "made", "user"]
    assert cache.delete_pattern("?") == 2 and "a" not in cache
    cache.clear()
    assert cache.get("user") is None


@pytest.mark.parametrize("library", ["redis", "ioredis"])
def test_node_libraries(lab: Lab, stele: Stack, library: str) -> None:
    modules = node_modules(*NODE_PACKAGES)
    if int(lab.run("node", "--version").stdout.lstrip("v").partition(".")[0]) < 20:
        pytest.skip("these libraries need Node.js 20")
    with stele.proxy.counting() as grown:
        done = lab.run("node", Path(__file__).with_name("node_cache.js"), library,
                       f"redis://{stele.proxy.address}/1", env={"NODE_PATH": str(modules)})
    assert (done.returncode, done.stdout, done.stderr) == (0, "done\n", "")
    assert grown["one_sided_gets"] > 0
