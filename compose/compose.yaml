# A server, a proxy on 127.0.0.1:6379 and Prometheus metrics on 127.0.0.1:9121.
#
#   docker compose -f compose/compose.yaml up --build
#   docker compose -f compose/compose.yaml run --rm benchmark
#
# STELE_REQUIREPASS in your environment sets a password on all of them.

x-stele: &stele
  image: stele:local
  pull_policy: never
  network_mode: service:network
  restart: unless-stopped

x-password: &password
  STELE_REQUIREPASS: ${STELE_REQUIREPASS:-}
  REDISCLI_AUTH: ${STELE_REQUIREPASS:-}

x-check: &check
  interval: 5s
  timeout: 3s
  start_period: 30s

services:
  # The local fabric needs server and proxy in one network namespace. This container holds it, so
  # that either of them can restart without the other.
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
      - 127.0.0.1:9121:9121

  server:
    <<: *stele
    command: [stele-server, --port, "6380"]
    environment:
      <<: *password
      STELE_MAXMEMORY: ${STELE_MAXMEMORY:-1gb}
      STELE_MAXMEMORY_POLICY: ${STELE_MAXMEMORY_POLICY:-allkeys-lru}
      STELE_DIR: /data
      STELE_SAVE: ${STELE_SAVE-3600 1 300 100 60 10000}
    volumes:
      - data:/data
    # It saves a snapshot before it stops.
    stop_grace_period: 10m
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli -p 6380 ping | grep -q PONG"]

  proxy:
    <<: *stele
    # A published port's clients do not come from loopback, so protected mode would refuse them.
    command: [stele-proxy, --port, "6379", --bind, 0.0.0.0, --protected-mode, "no"]
    environment:
      <<: *password
      STELE_SERVER: ${STELE_SERVER:-127.0.0.1:6380}
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  exporter:
    image: oliver006/redis_exporter:v1.45.0
    network_mode: service:network
    restart: unless-stopped
    command: ["--redis.addr=redis://127.0.0.1:6379", "--web.listen-address=0.0.0.0:9121"]
    environment:
      REDIS_PASSWORD: ${STELE_REQUIREPASS:-}

  benchmark:
    <<: *stele
    profiles: [benchmark]
    restart: "no"
    depends_on:
      proxy:
        condition: service_healthy
    command:
      - sh
      - -c
      - >-
        redis-benchmark -p 6379 $${REDISCLI_AUTH:+-a "$$REDISCLI_AUTH"}
        -t set,get -n "$$REQUESTS" -r 10000 -d 256 -P 16 -q
        && redis-cli -p 6379 info stele
    environment:
      <<: *password
      REQUESTS: ${REQUESTS:-1000000}

volumes:
  data:
