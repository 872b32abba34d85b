# docker build -f deploy/Dockerfile -t tracecar:0.1.0 .
FROM debian:trixie-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make gcc libc6-dev pkg-config \
    libmicrohttpd-dev libcurl4-openssl-dev libjansson-dev zlib1g-dev libzstd-dev \
    libinih-dev uthash-dev libxxhash-dev libnanopb-dev libnghttp2-dev libmd-dev libsqlite3-dev libjs-chart.js
COPY . /source
RUN make -C /source -j"$(nproc)" && strip /source/build/tracecar /source/build/tracecar-sim

FROM debian:trixie-slim AS runtime
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl \
    libmicrohttpd12t64 libcurl4t64 libjansson4 zlib1g libzstd1 libinih1 libnghttp2-14 libmd0 \
    libsqlite3-0 && \
    rm -rf /var/lib/apt/lists/*
# For --data-dir. A new volume that is mounted here takes this owner and mode.
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/tracecar
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001

# The simulated engine, for the Compose demo only.
FROM runtime AS demo
COPY --from=build /source/build/tracecar-sim /usr/local/bin/tracecar-sim
ENTRYPOINT ["/usr/local/bin/tracecar-sim"]

FROM runtime AS tracecar
COPY --from=build /source/build/tracecar /usr/local/bin/tracecar
COPY --from=build /usr/share/doc/libjs-chart.js/copyright /usr/share/doc/tracecar/chart.js.copyright
ENV TRACECAR_LISTEN=0.0.0.0:8710 TRACECAR_ADMIN_LISTEN=0.0.0.0:8711
EXPOSE 8710 8711
HEALTHCHECK --interval=5s --timeout=3s \
    CMD curl -fsS --noproxy '*' "http://127.0.0.1:${TRACECAR_ADMIN_LISTEN##*:}/healthz" || exit 1
# No shell in between, so SIGTERM reaches tracecar and starts the drain.
ENTRYPOINT ["/usr/local/bin/tracecar"]
