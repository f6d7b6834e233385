#!/usr/bin/env bash
# Real RNA-seq counts of LNCaP cells (Li et al. 2008), from Debian's r-bioc-goseq, for the analyses.
set -euo pipefail

folder=$PWD/.cache/lncap
[ ! -f "$folder/Li_sum.txt" ] || exit 0

unpacked=$(mktemp -d)
trap 'rm -rf "$unpacked"' EXIT
cd "$unpacked"
# Not installed, since it depends on much of Bioconductor.
apt-get download -qq -o APT::Sandbox::User="$(id -un)" r-bioc-goseq
dpkg-deb -x ./*.deb .
mkdir -p "$folder"
mv usr/lib/R/site-library/goseq/extdata/Li_sum.txt "$folder/"
