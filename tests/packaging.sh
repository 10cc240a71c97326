#!/usr/bin/env bash
# Installs from the packaged crate and from a git URL, and runs what was installed.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# With the usual target folder, it compiles only those dependencies whose features differ from the tests'.
try() {
  cargo install --quiet --locked --debug --target-dir target --root "$work/$1" "${@:2}"
  "$work/$1/bin/secretwire" certs --out "$work/$1/certs" --host localhost
  "$work/$1/bin/kubectl-secretwire" --version
}

cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$work"
tar -xzf "$work"/package/secretwire-*.crate -C "$work"
try crate --path "$work"/secretwire-*
try git --git "file://$PWD" --rev "$(git rev-parse HEAD)"
