#!/usr/bin/env bash
# Tests on several ranks: NCCL on GPUs, gloo without.
set -euo pipefail
usage="usage: tools/dist_test.sh CONFIG CHECKPOINT RANKS [options of test.py]"
source "$(dirname "$0")/launch.sh"

launch "${3:?$usage}" test.py "$1" "$2" "${@:4}"
