"""Usage: python3 round_trips.py HOST PORT ROUNDS"""

import sys

import redis

client = redis.Redis(sys.argv[1], int(sys.argv[2]))
client.set("key", "value")
for _ in range(int(sys.argv[3])):
    assert client.get("key") == b"value"
print("done")
