FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
ARG TARGETARCH
RUN --mount=type=cache,id=propylon-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=propylon-target-${TARGETARCH},target=/source/target,sharing=locked \
    cargo build --profile dist --locked --features otlp \
    && install -D --strip target/dist/propylon /out/propylon \
    && mkdir -p /out/state/pki /out/state/data

# glibc and the public CAs, and no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
LABEL org.opencontainers.image.title="Propylon" org.opencontainers.image.licenses="Apache-2.0"
COPY LICENSE /usr/share/doc/propylon/
COPY src/gateway/console/web/vendor/LICENSE /usr/share/doc/propylon/LICENSE.xterm.js
COPY --from=build /out/propylon /usr/local/bin/propylon
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/state /var/lib/propylon
# A number, so that a kubelet can check runAsNonRoot.
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/usr/local/bin/propylon"]
CMD ["serve", "--config", "/etc/propylon/gateway.yaml"]
