#!/usr/bin/env bash
# Trains on several ranks: NCCL on GPUs, gloo without.
set -euo pipefail
usage="usage: tools/dist_train.sh CONFIG RANKS [options of train.py]"
source "$(dirname "$0")/launch.sh"

launch "${2:?$usage}" train.py "$1" "${@:3}"
