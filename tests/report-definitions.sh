#!/usr/bin/env bash
# Fetches the real definitions of the two kinds of report from their Go modules, and prints the folder that has them.
set -euo pipefail
folder=$(cd "$(dirname "$0")/.." && pwd)/target/tools/report-definitions
mkdir -p "$folder"

fetch() {
  [ -s "$folder/$1.yaml" ] && return
  local module
  module=$(cd "$folder" && go mod download -json "$2" | sed -n 's/^\t"Dir": "\(.*\)",$/\1/p')
  cat "$module/$3" >"$folder/$1.$$"
  mv "$folder/$1.$$" "$folder/$1.yaml"
}
fetch openreports.io github.com/openreports/reports-api@v0.2.1 config/crd/openreports.io_reports.yaml
fetch wgpolicyk8s.io sigs.k8s.io/wg-policy-prototypes@v0.0.0-20240327135653-0fc2ddc5d3e3 \
  policy-report/crd/v1alpha2/wgpolicyk8s.io_policyreports.yaml
echo "$folder"
