#!/usr/bin/env bash
# Puts the default embedding model in the Hugging Face cache, where labrack looks first.
set -euo pipefail

HF_HUB_DISABLE_TELEMETRY=1 .venv/bin/python - <<'PYTHON'
from labrack_research.documents.model import model_files
from labrack_research.settings import Documents

model_files(Documents().model, download=True)
PYTHON
