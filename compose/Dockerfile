# From the root of the checkout: docker build -f compose/Dockerfile -t stele .
FROM debian:bookworm-slim AS build
ENV DEBIAN_FRONTEND=noninteractive
WORKDIR /src
COPY scripts/packages scripts/
RUN apt-get update \
 && awk '$1 == "build" { print $2 }' scripts/packages \
    | xargs apt-get install --yes --no-install-recommends dpkg-dev file
COPY . .
RUN cmake --preset release && cmake --build build && cd build && cpack -G DEB

# For clusters: docker build -f compose/Dockerfile --target etcd -t stele-etcd .
FROM debian:bookworm-slim AS etcd
ENV DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
 && apt-get install --yes --no-install-recommends etcd-server etcd-client \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o 65534 -g 65534 -m 0700 /data
# etcd 3.4 asks for this on ARM.
ENV ETCD_UNSUPPORTED_ARCH=arm64
USER 65534:65534

FROM debian:bookworm-slim
ENV DEBIAN_FRONTEND=noninteractive
COPY --from=build /src/build/stele_*.deb /tmp/
# redis-tools is for the health checks and the benchmark.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends /tmp/stele_*.deb redis-tools \
 && rm -rf /tmp/stele_*.deb /var/lib/apt/lists/* \
 && install -d -o 65534 -g 65534 -m 0750 /data
# A number, so that Kubernetes can tell that it is not root.
USER 65534:65534
EXPOSE 6379 6380
CMD ["stele-server", "--bind", "0.0.0.0"]
