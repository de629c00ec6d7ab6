# Pushing the tag vVERSION publishes the image and drafts a release. A manual run only builds.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.read.outputs.version }}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - id: read
      run: |
        version=$(sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml)
        if [[ $GITHUB_EVENT_NAME == push && $GITHUB_REF_NAME != "v$version" ]]; then
          echo "::error::the tag is $GITHUB_REF_NAME, but Cargo.toml says $version"
          exit 1
        fi
        echo "version=$version" >>"$GITHUB_OUTPUT"

  # Each on its own processor: under emulation the build takes hours.
  linux:
    needs: version
    strategy:
      matrix:
        include:
        - {runner: ubuntu-24.04, arch: amd64}
        - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    # Built here, the program needs only glibc 2.34. The image gets its libraries from here too.
    container: rust:1.95-bookworm
    env:
      NAME: propylon-${{ needs.version.outputs.version }}-image-${{ matrix.arch }}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - run: apt-get update && apt-get upgrade --yes && apt-get install --yes jq python3-venv
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component llvm-tools
    - run: |
        program=$(scripts/dist)
        scripts/package --binary "$program" --out dist
        scripts/image --binary "$program" --out "dist/$NAME.tar" --source "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
    - run: |
        scripts/tools syft
        .tools/bin/syft scan "oci-archive:dist/$NAME.tar" --output "cyclonedx-json=dist/$NAME.cdx.json"
    - uses: actions/upload-artifact@v4
      with:
        name: linux-${{ matrix.arch }}
        path: dist/propylon*

  try-linux:
    needs: [version, linux]
    strategy:
      matrix:
        include:
        - {runner: ubuntu-24.04, arch: amd64}
        - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      VERSION: ${{ needs.version.outputs.version }}
    steps:
    - uses: actions/download-artifact@v5
      with:
        name: linux-${{ matrix.arch }}
    - name: Install the .deb on the oldest system that we promise
      run: |
        docker run --rm --volume "$PWD:/dist:ro" --env DEBIAN_FRONTEND=noninteractive ubuntu:22.04 \
          sh -ec 'apt-get update; apt-get install --yes /dist/*.deb; propylon --version'
    - run: |
        docker load --input propylon-*-image-*.tar
        docker run --rm --read-only --pull never "propylon:$VERSION" --version

  clients:
    needs: version
    strategy:
      matrix:
        include:
        - {runner: macos-15, platform: darwin-arm64}
        - {runner: macos-15-intel, platform: darwin-amd64}
        - {runner: windows-2025, platform: windows-amd64}
    runs-on: ${{ matrix.runner }}
    env:
      NAME: propylon-${{ needs.version.outputs.version }}-${{ matrix.platform }}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
    # Windows cannot run scripts/protoc, and has no assembler for aws-lc.
    - if: runner.os == 'Windows'
      run: |
        cargo fetch --locked
        protoc=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/protoc-bin-vendored-win32-*/bin/protoc.exe)
        echo "PROTOC=$(cygpath --windows "${protoc[0]}")" >>"$GITHUB_ENV"
        echo AWS_LC_SYS_PREBUILT_NASM=1 >>"$GITHUB_ENV"
    - run: cargo build --profile dist --locked --features otlp && target/dist/propylon --version
    - run: |
        mkdir dist "$NAME"
        cp LICENSE "$NAME"
        scripts/licenses >"$NAME/THIRD-PARTY-LICENSES"
        if [[ $RUNNER_OS == Windows ]]; then
          cp target/dist/propylon.exe "$NAME"
          7z a "dist/$NAME.zip" "$NAME"
        else
          cp target/dist/propylon "$NAME"
          tar -czf "dist/$NAME.tar.gz" "$NAME"
        fi
    - uses: actions/upload-artifact@v4
      with:
        name: ${{ matrix.platform }}
        path: dist/*

  publish:
    if: github.event_name == 'push'
    needs: [version, try-linux, clients]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      VERSION: ${{ needs.version.outputs.version }}
    steps:
    - uses: actions/checkout@v5
      with: {persist-credentials: false}
    - uses: actions/download-artifact@v5
      with: {merge-multiple: true, path: dist}
    - run: |
        scripts/tools syft
        .tools/bin/syft scan file:Cargo.lock --source-name propylon --source-version "$VERSION" \
          --output "cyclonedx-json=dist/propylon-$VERSION-crates.cdx.json"
    - run: |
        image=ghcr.io/${GITHUB_REPOSITORY,,}:$VERSION
        docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
        for arch in amd64 arm64; do
          docker load --input "dist/propylon-$VERSION-image-$arch.tar"
          docker tag "propylon:$VERSION" "$image-$arch"
          docker push "$image-$arch"
        done
        docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
    - working-directory: dist
      run: |
        sha256sum propylon* >SHA256SUMS
        gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag \
          --generate-notes propylon* SHA256SUMS
