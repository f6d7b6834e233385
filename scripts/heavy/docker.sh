#!/usr/bin/env bash
# A Docker engine with gVisor, and two images for it, made without any image registry:
# labrack-test/base from Debian's packages, and labrack-test/runtime from deploy/sandbox.
set -euo pipefail

store=.cache/docker
packages=python3-venv,r-base-core,r-cran-jsonlite,r-cran-ggplot2,bubblewrap,procps,ca-certificates
base=$(echo "$packages" | sha256sum)
runtime=$({ echo "$base"; cat deploy/sandbox/*; } | sha256sum)

if [ "$(id -u)" != 0 ]; then
    echo "The Docker tests start an engine of their own, which needs root." >&2
    exit 1
fi
scripts/apt-install docker.io iptables iproute2 runsc mmdebstrap debian-archive-keyring
[ "$(cat $store/runtime.done 2>/dev/null)" != "$runtime" ] || exit 0

mkdir -p $store
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r deploy/sandbox "$work/context"
.venv/bin/uv tool run -q -p .venv/bin/python pip download -q --only-binary :all: \
    --python-version 3.11 -c constraints.txt -r deploy/sandbox/requirements.txt -d "$work/context" &
wheels=$!

if [ "$(cat $store/base.done 2>/dev/null)" != "$base" ]; then
    mmdebstrap --quiet --variant=apt --include="$packages" --dpkgopt=force-unsafe-io \
        --dpkgopt='path-exclude=/usr/share/'{doc,man,info,locale}'/*' \
        bookworm "$work/base.tar" </dev/null
    .venv/bin/python servers/sandbox/tests/docker_engine.py docker import "$work/base.tar" labrack-test/base
    echo "$base" >$store/base.done
fi

wait $wheels
.venv/bin/python servers/sandbox/tests/docker_engine.py docker build -q --network none -t labrack-test/runtime \
    --build-arg BASE=labrack-test/base --build-arg PIP_NO_INDEX=1 "$work/context"
echo "$runtime" >$store/runtime.done
