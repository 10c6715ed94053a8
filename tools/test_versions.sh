#!/usr/bin/env bash
# Runs the tests at one end of the versions that pyproject.toml allows. Other arguments go to pytest.
#
#   tools/test_versions.sh floors    Python 3.10, and the lowest version of each dependency
#   tools/test_versions.sh newest    Python 3.14, and the newest version of each
#
# PYTHON names another interpreter. VENV names the environment, which takes some 7 GB and is kept
# for the next run.
set -euo pipefail
cd "$(dirname "$0")/.."

case "${1:-}" in
    floors) python=python3.10 ;;
    newest) python=python3.14 ;;
    *) echo "usage: $0 floors|newest [PYTEST ARGUMENTS]" >&2; exit 2 ;;
esac
venv="${VENV:-${TMPDIR:-/tmp}/mmhoi-$1}"
[ -x "$venv/bin/python" ] || "${PYTHON:-$python}" -m venv "$venv"
source "$venv/bin/activate"

if [ "$1" = floors ]; then
    sed -nE 's/^ +"([a-z0-9-]+)>=([0-9.]+).*/\1==\2/p' pyproject.toml >"$venv/floors.txt"
    options=(--constraint "$venv/floors.txt")
else
    options=(--upgrade --upgrade-strategy eager)
fi
python -m pip install --quiet "${options[@]}" --editable ".[dev]"
python --version
python -m pip list --format freeze | paste -s -d " " -

OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist loadfile "${@:2}"
