# For hosts with an EFA device. Give both files, with STELE_REQUIREPASS set:
#
#   cache host:  docker compose -f compose/compose.yaml -f compose/compose.efa.yaml up server
#   app host:    STELE_SERVER=CACHE_HOST:6380 docker compose -f ... -f ... up proxy exporter

x-efa: &efa
  devices:
    - /dev/infiniband:/dev/infiniband
  ulimits:
    memlock:
      soft: -1
      hard: -1

x-settings: &settings
  # Named outright, so that a missing device is an error.
  STELE_FABRIC: ${STELE_FABRIC:-srd}
  # Both hosts must say yes, and the image needs rdma-core 46 or later.
  STELE_FABRIC_WRITES: ${STELE_FABRIC_WRITES:-auto}
  STELE_REQUIREPASS: ${STELE_REQUIREPASS:?the server's port is published, so it needs a password}

services:
  network:
    ports:
      - "6380:6380"

  server:
    <<: *efa
    environment:
      <<: *settings
      STELE_BIND: 0.0.0.0

  proxy:
    <<: *efa
    environment: *settings
