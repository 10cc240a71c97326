name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  test:
    uses: ./.github/workflows/test.yaml
  release:
    needs: test
    permissions:
      contents: write
      packages: write
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      ARCHITECTURES: amd64 arm64
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag is the version, and that the changelog describes it
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -xF "version = \"$version\"" Cargo.toml
          grep -xF "## $version" CHANGELOG.md
          echo "VERSION=$version" >>"$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install the tools
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends buildah crossbuild-essential-arm64
          rustup toolchain install 1.95 --profile minimal --target aarch64-unknown-linux-gnu
          rustup default 1.95
          micromamba create -y --override-channels -c conda-forge -p "$RUNNER_TEMP/tools" kubernetes-helm=4.2.0 syft=1.44.0
          echo "$RUNNER_TEMP/tools/bin" >>"$GITHUB_PATH"
      - run: release/build.sh
      - name: Publish the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          images=()
          for architecture in $ARCHITECTURES; do
            docker load --input "target/dist/secretwire-$VERSION-image-$architecture.tar"
            docker tag "secretwire:$VERSION" "$IMAGE:$VERSION-$architecture"
            docker push "$IMAGE:$VERSION-$architecture"
            images+=("$IMAGE:$VERSION-$architecture")
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "${images[@]}"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "target/dist/secretwire-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          pages=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME
          {
            echo "The image is \`$IMAGE:$VERSION\`, and the chart is \`oci://$IMAGE/charts/secretwire\`."
            awk -v heading="## $VERSION" '/^## / { inside = ($0 == heading); next } inside' CHANGELOG.md | sed -E "s#]\((docs/|README)#]($pages/\1#g"
          } >"$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" --verify-tag --title "$VERSION" --notes-file "$RUNNER_TEMP/notes.md" target/dist/*
