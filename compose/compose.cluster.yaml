# A cluster on one host, to try things on: two shards with two copies each, a spare, an etcd of one
# member, and a proxy on 127.0.0.1:6379.
#
#   docker compose -f compose/compose.cluster.yaml up --build
#   docker compose -f compose/compose.cluster.yaml kill server-a
#   docker compose -f compose/compose.cluster.yaml run --rm cluster status
#
# STELE_REQUIREPASS in your environment sets a password on the servers and the proxy.

x-stele: &stele
  image: stele:local
  pull_policy: never
  network_mode: service:network
  restart: unless-stopped

x-etcd: &etcd
  STELE_ETCD: http://127.0.0.1:2379

x-password: &password
  STELE_REQUIREPASS: ${STELE_REQUIREPASS:-}
  REDISCLI_AUTH: ${STELE_REQUIREPASS:-}

# Each claims a host of its own, or no two could hold copies of one shard.
x-server: &server
  <<: *stele
  environment:
    <<: [*etcd, *password]
    STELE_MAXMEMORY: ${STELE_MAXMEMORY:-256mb}
    STELE_MAXMEMORY_POLICY: ${STELE_MAXMEMORY_POLICY:-allkeys-lru}
    STELE_DIR: /data
    STELE_SAVE: ${STELE_SAVE-3600 1 300 100 60 10000}
  volumes:
    - snapshots:/data
  # On SIGTERM it hands over, for which etcd must stop later, and saves a snapshot.
  depends_on: [etcd]
  stop_grace_period: 10m

services:
  # The local fabric needs servers and proxy in one network namespace. This container holds it, so
  # that any of them can restart without the others.
  network:
    image: stele:local
    build:
      context: ..
      dockerfile: compose/Dockerfile
    command: [sleep, infinity]
    init: true
    restart: unless-stopped
    ports:
      - 127.0.0.1:6379:6379

  # It has no password, so it listens only on the namespace's loopback.
  etcd:
    image: stele-etcd:local
    build:
      context: ..
      dockerfile: compose/Dockerfile
      target: etcd
    network_mode: service:network
    restart: unless-stopped
    init: true
    command: [etcd]
    environment:
      ETCD_DATA_DIR: /data/etcd
      ETCD_AUTO_COMPACTION_RETENTION: 1h
      ETCD_LISTEN_CLIENT_URLS: http://127.0.0.1:2379
      ETCD_ADVERTISE_CLIENT_URLS: http://127.0.0.1:2379
      ETCD_LISTEN_PEER_URLS: http://127.0.0.1:2380
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://127.0.0.1:2380
      ETCD_INITIAL_CLUSTER: default=http://127.0.0.1:2380
    volumes:
      - etcd:/data

  server-a:
    <<: *server
    command: [stele-server, --name, a, --host-id, a, --port, "6380", --dbfilename, a.rdb]
  server-b:
    <<: *server
    command: [stele-server, --name, b, --host-id, b, --port, "6381", --dbfilename, b.rdb]
  server-c:
    <<: *server
    command: [stele-server, --name, c, --host-id, c, --port, "6382", --dbfilename, c.rdb]
  server-d:
    <<: *server
    command: [stele-server, --name, d, --host-id, d, --port, "6383", --dbfilename, d.rdb]
  server-e:
    <<: *server
    command: [stele-server, --name, e, --host-id, e, --port, "6384", --dbfilename, e.rdb]

  # It creates the cluster, if that has not been done, and exits. `run` gives it other commands.
  cluster:
    <<: *stele
    restart: "no"
    entrypoint: [stele-cluster]
    command: [create, --shards, "2", --copies, "2", --wait-seconds, "120"]
    environment: *etcd

  proxy:
    <<: *stele
    # A published port's clients do not come from loopback, so protected mode would refuse them.
    command: [stele-proxy, --port, "6379", --bind, 0.0.0.0, --protected-mode, "no"]
    environment:
      <<: *password
      STELE_SERVER: 127.0.0.1:6380 127.0.0.1:6381 127.0.0.1:6382
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      timeout: 3s
      start_period: 30s

volumes:
  snapshots:
  etcd:
