#!/usr/bin/env bash
# Leave the outside MCP clients and servers that tests/judges runs in .cache/judges.
set -euo pipefail

home=.cache/judges
# Their dependencies are those of this day, so that a new release cannot change a verdict.
as_of=2026-12-24

cmp --silent "$0" "$home/installed-by" && [ -x .cache/node/bin/node ] && exit 0

scripts/heavy/node.sh
echo "Installing outside MCP clients and servers into $home" >&2
rm -rf "$home"
mkdir -p "$home"

PATH="$PWD/.cache/node/bin:$PATH" npm install --prefix "$home" --before "$as_of" \
    --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel error \
    @anthropic-ai/claude-code@2.1.357 \
    @openai/codex@0.177.4 \
    @modelcontextprotocol/conformance@0.2.0-alpha.12 \
    @modelcontextprotocol/inspector@2.12.0 \
    @modelcontextprotocol/server-everything@2026.8.31

install() {
    local environment=$home/$1
    shift
    .venv/bin/uv --no-config venv --quiet --allow-existing --python .venv/bin/python "$environment"
    .venv/bin/uv --no-config pip install --quiet --exclude-newer "$as_of" --python "$environment" "$@"
}

install mcp1 mcp==1.30.0

# Importing Orchid needs only these of its dependencies; the rest are for calling models.
install orchid --no-deps orchid-ai==1.11.0
install orchid mcp==2.4.1 httpx jmespath langchain-text-splitters langgraph pydantic-settings

cp "$0" "$home/installed-by"
