#!/usr/bin/env bash
# Installs what it needs, then runs ruff, mypy, import-linter and pytest. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/venv.sh" ".[dev]"

ruff check .
ruff format --check .
mypy
lint-imports
OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
