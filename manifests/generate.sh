#!/usr/bin/env bash
# Renders the chart's defaults into base/secretwire.yaml. With --check, fails if that file is out of date.
set -euo pipefail
cd "$(dirname "$0")"

render() {
  echo "# Generated from ../chart by ../generate.sh. Do not edit."
  # Helm 3 and 4 differ in the blank lines that they leave.
  helm template secretwire chart --namespace secretwire --kube-version 1.34.0 | grep -v -e '^# Source: ' -e '^ *$'
}

rendered=$(render)
if [ "${1:-}" != --check ]; then
  echo "$rendered" >base/secretwire.yaml
elif ! diff -u base/secretwire.yaml - <<<"$rendered"; then
  echo "manifests/base/secretwire.yaml has drifted from the chart: run manifests/generate.sh" >&2
  exit 1
fi
