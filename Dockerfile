ARG RUST_IMAGE=rust:1.95-bookworm
ARG MICROMAMBA_IMAGE=mambaorg/micromamba:2

FROM ${MICROMAMBA_IMAGE} AS micromamba

FROM ${RUST_IMAGE} AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
WORKDIR /src
COPY scripts scripts
RUN scripts/tools --image
COPY . .
# To pack a binary that is already built, put it at dist/wardkeep and give that path. By default it is compiled here.
ARG WARDKEEP_BIN
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    binary=$(scripts/build --release) && scripts/rootfs "$binary" /rootfs

# scripts/cluster reads ENV, USER and ENTRYPOINT from here: keep them one to a line.
FROM scratch
COPY --from=build /rootfs /
LABEL org.opencontainers.image.title=Wardkeep org.opencontainers.image.licenses=Apache-2.0
ENV ORT_DYLIB_PATH=/usr/local/lib/libonnxruntime.so
ENV ORT_DISABLE_TELEMETRY=1
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/wardkeep"]
