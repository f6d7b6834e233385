#!/usr/bin/env bash
# Docker Compose, and the images of deploy/Dockerfile and deploy/sandbox, built with no image
# registry. What the builds install is first gathered in .cache/images.
set -euo pipefail

mirror=$PWD/.cache/images
compose=$PWD/.cache/compose/bin/docker-compose
base=labrack-test/base
debs="caddy fasttree fonts-wqy-microhei git mafft ncbi-blast+ openjdk-17-jre-headless redis-server
    samtools tesseract-ocr"
packages=(gateway/pyproject.toml servers/*/pyproject.toml)

bash scripts/heavy/docker.sh
scripts/install-nextflow
scripts/apt-install apt-utils

wanted=$({
    echo "$debs"
    cat .cache/docker/base.done constraints.txt shared/pyproject.toml "${packages[@]}"
    cat deploy/Dockerfile deploy/sandbox/*
} | sha256sum)
if [ -x "$compose" ] && [ "$(cat "$mirror/done" 2>/dev/null)" = "$wanted" ]; then
    exit 0
fi
mkdir -p "$mirror"/{debs,wheels,apt/lists/partial}

get_compose() {
    [ ! -x "$compose" ] || return 0
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$PWD/.cache/compose" \
            --override-channels --channel conda-forge docker-compose=5.5.1 >/dev/null
    elif docker compose version >/dev/null 2>&1; then
        mkdir -p "$(dirname "$compose")"
        printf '#!/bin/sh\nexec docker compose "$@"\n' >"$compose"
        chmod +x "$compose"
    else
        echo "Install Docker Compose 2.24 or later, or micromamba, and run this again." >&2
        return 1
    fi
}

get_wheels() {
    printf 'hatchling\nuv\n' | .venv/bin/uv pip compile --quiet --no-header --no-annotate \
        --python-version 3.11 --constraints constraints.txt --no-emit-package labrack-shared \
        - "${packages[@]}" >"$mirror/pins"
    .venv/bin/uv tool run -q -p .venv/bin/python pip download -q --no-deps --only-binary :all: \
        --python-version 3.11 -r "$mirror/pins" -d "$mirror/wheels"
}

# What apt would fetch inside the base image, by that image's own sources and installed packages.
get_debs() {
    .venv/bin/python servers/sandbox/tests/docker_engine.py docker run --rm --pull never --network none $base \
        tar -c --transform 's|.*/||' -C / etc/apt/sources.list var/lib/dpkg/status |
        tar -x -C "$mirror/apt"
    local apt=(apt-get -qq -o APT::Sandbox::User=root -o Acquire::Languages=none
        -o Dir::Etc::SourceList="$mirror/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o Dir::State="$mirror/apt" -o Dir::State::Status="$mirror/apt/status"
        -o Dir::Cache="$mirror/apt" -o Dir::Cache::Archives="$mirror/debs")
    "${apt[@]}" update
    # shellcheck disable=SC2086
    "${apt[@]}" install --download-only --no-install-recommends $debs
    (cd "$mirror/debs" && apt-ftparchive packages . >Packages)
}

get_nextflow() {
    if [ ! -d .venv/share/nextflow/lib ]; then
        echo "The images need scripts/install-nextflow's Nextflow: take yours off PATH." >&2
        return 1
    fi
    mkdir -p "$mirror"/nextflow/{bin,share/nextflow}
    cp .venv/bin/nextflow "$mirror/nextflow/bin"
    cp -r .venv/share/nextflow/lib "$mirror/nextflow/share/nextflow"
}

fetching=()
for part in compose wheels debs nextflow; do
    get_$part &
    fetching+=($!)
done
for pid in "${fetching[@]}"; do
    wait "$pid"
done

PYTHONPATH=servers/sandbox/tests .venv/bin/python - $base "$mirror" <<'PYTHON'
import subprocess
import sys

from docker_engine import Engine

with Engine() as engine:
    build = [*engine.in_network, "deploy/offline/build", *sys.argv[1:], "labrack-test/"]
    sys.exit(subprocess.run(build, env=engine.env).returncode)
PYTHON
echo "$wanted" >"$mirror/done"
