#!/usr/bin/env bash
# Leave a conda channel with R's drc, and a Python index with Snakemake, in .cache/packages.
set -euo pipefail

home=.cache/packages
# Their dependencies are those of this day, so that a new release cannot change a verdict.
as_of=2026-12-24

inputs() { cat "$0" scripts/heavy/mirror_packages.py constraints.txt && .venv/bin/python -V; }

inputs | cmp --silent - "$home/installed-by" && exit 0

echo "Copying drc, Snakemake and their dependencies into $home" >&2
rm -rf "$home"
mkdir -p "$home"

# An export's requirements.txt names the sandbox's stack too, whose pins may be of a later day.
stack='from labrack_shared.boxes import stack; print(*stack.LIBRARIES, *stack.UNNAMED_LIBRARIES)'
mapfile -t pinned < <(sed -nE 's/^([[:alnum:]._-]+)==.*/--exclude-newer-package=\1=false/p' constraints.txt)
# setuptools builds connection-pool, which Snakemake needs and which has no wheel.
echo snakemake setuptools "$(.venv/bin/python -c "$stack")" | tr ' ' '\n' |
    .venv/bin/uv --no-config pip compile --quiet --exclude-newer "$as_of" "${pinned[@]}" \
        --python .venv/bin/python --constraints constraints.txt - -o "$home/pylock.toml" >/dev/null
# labrack adds jsonlite and ggplot2 to any R that it installs.
.venv/bin/python scripts/heavy/mirror_packages.py "$home" "$as_of" r-drc r-jsonlite r-ggplot2

inputs >"$home/installed-by"
