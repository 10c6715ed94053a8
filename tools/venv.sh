# Sourced by the set-up scripts: enters .venv, and installs into it when pyproject.toml has changed.
# The first argument is what pip installs: "." or ".[dev]".
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate
stamp=".venv/installed-${1//[^a-z]/}"
if ! cmp -s pyproject.toml "$stamp"; then
    echo "Installing mmhoi into .venv; the first time takes a few minutes."
    python -m pip install --quiet --editable "$1"
    cp pyproject.toml "$stamp"
fi
