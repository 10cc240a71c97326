#!/usr/bin/env bash
# Builds everything that a release holds into target/dist, and prints that folder. It needs Linux, cargo, buildah, helm and syft.
#
#   ARCHITECTURES  amd64, arm64 or both. The default is this machine's. Another needs its Rust target and its GCC.
#   IMAGE          The image repository that the packaged chart names. The default is secretwire.
#   PROFILE=dev    Packages the tests' own binary into target/dist-dev, for trying things out. It is not static.
set -euo pipefail
cd "$(dirname "$0")/.."

fail() {
  echo "release/build.sh: $1" >&2
  exit 1
}
cpu_of() {
  case $1 in
  amd64) echo x86_64 ;;
  arm64) echo aarch64 ;;
  *) fail "there is no build for $1; use amd64 or arm64" ;;
  esac
}

for program in cargo buildah helm syft; do
  command -v "$program" >/dev/null || fail "it needs $program on the PATH"
done
host=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
read -ra architectures <<<"${ARCHITECTURES:-$host}"
for architecture in "${architectures[@]}"; do cpu_of "$architecture" >/dev/null; done
profile=${PROFILE:-release}
case $profile in
release) dist=$PWD/target/dist ;;
dev) dist=$PWD/target/dist-dev ;;
*) fail "PROFILE is release or dev, and not $profile" ;;
esac
[ "$profile" = release ] || [ "${architectures[*]}" = "$host" ] || fail "PROFILE=dev builds only for $host"

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
for field in version appVersion; do
  grep -qxF "$field: $version" manifests/chart/Chart.yaml || fail "Chart.yaml's $field is not $version, as in Cargo.toml"
done

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

# Puts the program in a folder. The Dockerfile's first stage pulls a Rust image, so this runs the same build in its place.
compile() {
  local architecture=$1 folder=$2 cpu target
  local build=(cargo rustc --locked --release --bin secretwire) static=(-- -C target-feature=+crt-static)
  if [ "$profile" = dev ]; then
    # `cargo build` would compile the dependencies again, without the features that the tests add.
    cargo test --locked --no-run --test docs
    strip -o "$folder/secretwire" target/debug/secretwire
    ldd target/debug/secretwire | grep -o '/[^ ]*' | xargs cp --parents --dereference -t "$folder"
  elif [ "$architecture" = "$host" ]; then
    "${build[@]}" "${static[@]}"
    cp target/release/secretwire "$folder"
  else
    cpu=$(cpu_of "$architecture")
    target=$cpu-unknown-linux-gnu
    "${build[@]}" --target "$target" --config "target.$target.linker='$cpu-linux-gnu-gcc'" "${static[@]}"
    cp "target/$target/release/secretwire" "$folder"
  fi
}

package_program() {
  local architecture=$1 folder=$2
  # Under this name it is the plugin `kubectl secretwire`.
  ln -s secretwire "$folder/kubectl-secretwire"
  tar --create --gzip --owner 0 --group 0 --file "$work/dist/secretwire-$version-linux-$architecture.tar.gz" \
    LICENSE --directory "$folder" secretwire kubectl-secretwire
}

# Builds the Dockerfile's last stage, with the folder in place of its first.
package_image() {
  local architecture=$1 folder=$2 name=secretwire:$version
  local buildah=(buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs)
  sed -n '/^FROM scratch/,$p' Dockerfile >"$work/Dockerfile"
  [ "$profile" = release ] || sed -i 's|^COPY .*|COPY . /|' "$work/Dockerfile"
  "${buildah[@]}" build -q --isolation chroot --pull-never --platform "linux/$architecture" -t "$name" \
    --build-context "build=$folder" -f "$work/Dockerfile" "$folder"
  "${buildah[@]}" push -q "$name" "docker-archive:$work/dist/secretwire-$version-image-$architecture.tar:$name"
}

package_chart() {
  cp -R manifests/chart "$work/chart"
  sed -i "s|^  repository: secretwire$|  repository: ${IMAGE:-secretwire}|" "$work/chart/values.yaml"
  helm package --destination "$work/dist" "$work/chart"
}

{
  for architecture in "${architectures[@]}"; do
    mkdir "$work/$architecture"
    compile "$architecture" "$work/$architecture"
    package_image "$architecture" "$work/$architecture"
    package_program "$architecture" "$work/$architecture"
  done
  package_chart
  SYFT_CHECK_FOR_APP_UPDATE=false syft scan --quiet file:Cargo.lock --source-name secretwire --source-version "$version" \
    --output "spdx-json=$work/dist/secretwire-$version.spdx.json"
  (cd "$work/dist" && sha256sum secretwire-* >SHA256SUMS)
} >&2

# A build that fails leaves the last good one in place.
rm -rf "$dist"
mv "$work/dist" "$dist"
echo "$dist"
