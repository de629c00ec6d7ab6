# For Compose, and machines with a container engine but no Rust. scripts/image builds the same image with no engine.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,id=propylon-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=propylon-target-${TARGETARCH},target=/source/target,sharing=locked \
    cargo build --profile dist --locked --features otlp \
    && scripts/image --binary target/dist/propylon --files /out

FROM scratch
COPY --from=build /out/root /
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/state /var/lib/propylon

# scripts/image reads the rest. The user is a number, so that a kubelet can check runAsNonRoot.
LABEL org.opencontainers.image.title=Propylon
LABEL org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/usr/local/bin/propylon"]
CMD ["serve", "--config", "/etc/propylon/gateway.yaml"]
