#!/usr/bin/env bash
# Builds the real Reloader or External Secrets Operator from its Go module, and prints the folder that has it.
# Usage: tests/upstream.sh reloader|external-secrets. The versions that the tests run are pinned here alone.
# SECRETWIRE_TEST_ESO names a folder with another ESO, which is then printed instead.
set -euo pipefail

case ${1:-} in
reloader) module=github.com/stakater/Reloader version=v1.4.25 ;;
external-secrets) module=github.com/external-secrets/external-secrets version=v0.16.2 ;;
*)
  echo "usage: $0 reloader|external-secrets" >&2
  exit 2
  ;;
esac

if [ "$1" = external-secrets ] && [ -n "${SECRETWIRE_TEST_ESO:-}" ]; then
  for file in external-secrets definitions.yaml version; do
    [ -s "$SECRETWIRE_TEST_ESO/$file" ] && continue
    echo "SECRETWIRE_TEST_ESO is set, but $SECRETWIRE_TEST_ESO has no file $file" >&2
    exit 1
  done
  realpath "$SECRETWIRE_TEST_ESO"
  exit
fi

export GOTOOLCHAIN=go1.27.3 CGO_ENABLED=0

folder=$(cd "$(dirname "$0")/.." && pwd)/target/tools/$1-$version
if [ ! -x "$folder/$1" ]; then
  mkdir -p "$folder"
  # Both modules have replace lines, which `go install` refuses, so they are built in their own folders.
  source=$(cd "$folder" && go mod download -json "$module@$version" | sed -n 's/^\t"Dir": "\(.*\)",$/\1/p')
  [ ! -f "$source/deploy/crds/bundle.yaml" ] || cat "$source/deploy/crds/bundle.yaml" >"$folder/definitions.yaml"
  echo "$version" >"$folder/version"
  # Unoptimised code compiles sooner, and the two programs share most of their packages.
  (cd "$source" && go build -gcflags='all=-N -l -dwarf=false' -ldflags='-s -w' -o "$folder/$1.$$" .) >&2
  mv "$folder/$1.$$" "$folder/$1"
fi
echo "$folder"
