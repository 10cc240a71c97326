# Cross-compiles on the builder's own platform, so that neither image needs emulation.
FROM --platform=$BUILDPLATFORM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY tests tests
COPY benches benches
RUN set -eu; \
    case "$TARGETARCH" in amd64) cpu=x86_64 ;; arm64) cpu=aarch64 ;; *) echo "no build for $TARGETARCH" >&2; exit 1 ;; esac; \
    target=$cpu-unknown-linux-gnu; \
    if [ "$cpu" != "$(uname -m)" ]; then \
      apt-get update; \
      apt-get install -y --no-install-recommends "crossbuild-essential-$TARGETARCH"; \
      rustup target add "$target"; \
    fi; \
    cargo rustc --locked --release --bin secretwire --target "$target" \
      --config "target.$target.linker='$cpu-linux-gnu-gcc'" -- -C target-feature=+crt-static; \
    cp "target/$target/release/secretwire" /secretwire

FROM scratch
COPY --from=build /secretwire /secretwire
USER 65532:65532
EXPOSE 10250 8080
ENTRYPOINT ["/secretwire"]
CMD ["serve"]
