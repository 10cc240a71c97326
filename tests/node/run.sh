#!/usr/bin/env bash
# Runs tests/node on a real single-node cluster, with the image and the chart from release/build.sh. Arguments go to the test runner.
# It needs root, cgroup v1, Debian's apt, micromamba and Go, and installs the rest. PROFILE=dev skips the release build.
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
  echo "tests/node/run.sh cannot run here: $1" >&2
  exit 1
}
[ "$(id -u)" = 0 ] || fail "a kubelet needs root"
[ -d /sys/fs/cgroup/memory ] || fail "it needs a host with cgroup v1"
command -v micromamba >/dev/null || fail "it needs micromamba"
unshare --pid --fork --net --mount --cgroup true || fail "it cannot create namespaces"

packages=(buildah busybox-static containerd containernetworking-plugins iproute2 nftables openssl postgresql runc)
if ! dpkg -s "${packages[@]}" &>/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
fi
tools=$PWD/target/tools
conda_install() {
  [ -d "$tools/$1" ] || micromamba create -y -q --override-channels -c conda-forge -p "$tools/$1" "${@:2}"
}
conda_install node kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 kubernetes-helm=4.2.0
conda_install helm3 kubernetes-helm=3.19.0
conda_install prometheus prometheus=2.34.0
conda_install syft syft=1.44.0
conda_install vault vault=1.21.4
tests/report-definitions.sh >/dev/null
tests/upstream.sh external-secrets >/dev/null
reloader=$(tests/upstream.sh reloader)
export SECRETWIRE_TEST_BIN=$tools/node/bin SECRETWIRE_HELM3=$tools/helm3/bin/helm
export PATH=$SECRETWIRE_TEST_BIN:$PATH:$tools/prometheus/bin:$tools/vault/bin:$tools/syft/bin
# Debian keeps PostgreSQL's own programs off the path, in a folder for each version.
SECRETWIRE_POSTGRES=$(dirname "$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)")
export SECRETWIRE_POSTGRES

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir "$state/build" "$state/busybox" "$state/openssl" "$state/psql"

target=(--test node)
[ -z "${BENCH:-}" ] || target=(--bench "$BENCH")
runner=$(cargo test --locked "${target[@]}" --no-run --message-format json |
  sed -n 's/.*"executable":"\([^"]*\/deps\/[^"]*\)".*/\1/p')

image() {
  local buildah=(buildah --root "$state/images" --runroot "$state/run" --storage-driver vfs)
  "${buildah[@]}" build -q --isolation chroot --pull-never -t "$1" "${@:2}" >/dev/null
  "${buildah[@]}" push -q "$1" "docker-archive:$state/$(basename "${1%:*}").tar:$1"
}
# Copies a program's shared libraries into a folder, under their own paths.
copy_libraries() { ldd "$1" | grep -o '/[^ ]*' | xargs cp --parents --dereference -t "$2"; }

# The node is of this machine's architecture and has no registry. Cargo compiles nothing that is already built.
dist=$(env -u ARCHITECTURES -u IMAGE release/build.sh)
(cd "$dist" && sha256sum --check --quiet SHA256SUMS)
tar --extract --file "$dist"/secretwire-*-linux-*.tar.gz --directory "$state/build"
cp "$dist"/secretwire-*-image-*.tar "$state"
cp "$dist"/secretwire-*.tgz "$state/chart.tgz"

cp /bin/busybox "$state/busybox"
printf '%s\n' 'FROM scratch' 'COPY busybox /busybox' 'CMD ["/busybox", "sleep", "86400"]' >"$state/busybox/Dockerfile"
image busybox:local "$state/busybox"
cp --parents /usr/bin/openssl "$state/openssl"
copy_libraries /usr/bin/openssl "$state/openssl"
printf '%s\n' 'FROM scratch' 'COPY . /' >"$state/folder.Dockerfile"
image openssl:local -f "$state/folder.Dockerfile" "$state/openssl"
cp /bin/busybox "$state/psql"
install -D -t "$state/psql/bin" "$SECRETWIRE_POSTGRES/psql"
copy_libraries "$SECRETWIRE_POSTGRES/psql" "$state/psql"
image psql:local -f "$state/folder.Dockerfile" "$state/psql"
printf '%s\n' 'FROM scratch' 'COPY reloader /reloader' 'ENTRYPOINT ["/reloader"]' >"$state/Reloader.Dockerfile"
image "stakater/reloader:$(cat "$reloader/version")" -f "$state/Reloader.Dockerfile" "$reloader"

SECRETWIRE_NODE=$state timeout 40m unshare --pid --fork --kill-child --mount-proc --net --mount --uts --ipc --cgroup \
  tests/node/node.sh "$runner" --test-threads 1 "$@"
