# The sample services. The first build compiles RocksDB, which takes 15 minutes on two cores.
ARG BUILD_IMAGE=rust:1.95-slim-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential libclang-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo install --locked --path samples --target-dir target --root /built

FROM ${RUN_IMAGE}
RUN useradd --uid 10001 --no-create-home tidegate && install -d -o tidegate /app/state
WORKDIR /app
COPY --from=build /built/bin/ /usr/local/bin/
COPY config/*.toml config/
# A number, so that Kubernetes can tell that it is not root.
USER 10001
VOLUME /app/state
CMD ["sample-join"]
