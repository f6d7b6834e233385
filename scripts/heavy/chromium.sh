#!/usr/bin/env bash
# A browser for the tests of the page, and axe-core in .cache/axe to check its accessibility.
set -euo pipefail

home=.cache/axe
version=4.14.1

command -v chromium >/dev/null || scripts/apt-install chromium fonts-dejavu-core
grep --silent "\"version\": \"$version\"" "$home/node_modules/axe-core/package.json" 2>/dev/null && exit 0

scripts/heavy/node.sh
mkdir -p "$home"
PATH="$PWD/.cache/node/bin:$PATH" npm install --prefix "$home" \
    --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error "axe-core@$version"
