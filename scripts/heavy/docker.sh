#!/usr/bin/env bash
# A Docker engine with gVisor, and the image labrack-test/base, made from Debian's packages without
# any image registry. images.sh builds the other images on it.
set -euo pipefail

store=.cache/docker
packages=python3-venv,r-base-core,r-cran-jsonlite,r-cran-ggplot2,bubblewrap,procps,ca-certificates
base=$(echo "$packages" | sha256sum)

if [ "$(id -u)" != 0 ]; then
    echo "The Docker tests start an engine of their own, which needs root." >&2
    exit 1
fi
scripts/apt-install docker.io iptables iproute2 runsc mmdebstrap debian-archive-keyring
[ "$(cat $store/base.done 2>/dev/null)" != "$base" ] || exit 0

mkdir -p $store
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mmdebstrap --quiet --variant=apt --include="$packages" --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/'{doc,man,info,locale}'/*' \
    bookworm "$work/base.tar" </dev/null
.venv/bin/python servers/sandbox/tests/docker_engine.py docker import "$work/base.tar" labrack-test/base
echo "$base" >$store/base.done
