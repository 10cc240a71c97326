#!/usr/bin/env bash
# Builds the image's binary. The Dockerfile's first stage pulls a Rust image, so this does the same build in its place.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo rustc --locked --release --bin secretwire -- -C target-feature=+crt-static
