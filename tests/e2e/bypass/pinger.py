"""Usage: python3 pinger.py HOST PORT CONNECTIONS ROUNDS [THEN]

Sends PING on each connection ROUNDS times, and prints "done". THEN is `idle`, to keep the
connections open until SIGTERM; `get`, to read the key `k` until then; or `ping`, to go on and say
when the peer is silent, back or gone.
"""

import signal
import socket
import sys


def ping(peer: socket.socket) -> bytes:
    peer.sendall(b"PING\r\n")
    return peer.recv(64)


def ping_until_gone(peer: socket.socket) -> None:
    peer.settimeout(0.5)
    while True:
        try:
            reply = ping(peer)
        except TimeoutError:
            print("silent", flush=True)
            peer.settimeout(None)
            reply = peer.recv(64)
            print("back", flush=True)
        except ConnectionError:
            return
        if not reply:
            return
        assert reply == b"+PONG\r\n", reply


host, port, connections, rounds, *then = sys.argv[1:]
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
peers = [socket.create_connection((host, int(port))) for _ in range(int(connections))]
for each in peers:
    for _ in range(int(rounds)):
        assert ping(each) == b"+PONG\r\n"
print("done", flush=True)
if then == ["idle"]:
    signal.pause()
while then == ["get"]:
    peers[0].sendall(b"GET k\r\n")
    while not peers[0].recv(1 << 20).endswith(b"!\r\n"):
        pass
if then == ["ping"]:
    ping_until_gone(peers[0])
    print("gone")
