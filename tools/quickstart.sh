#!/usr/bin/env bash
# Installs into .venv, trains the baseline and CADG-JSD on generated scenes, compares their recall
# on seen and unseen verb-object pairs, and finds the interactions in a real photograph.
set -euo pipefail
source "$(dirname "$0")/venv.sh" .
out=work_dirs/quickstart
mkdir -p "$out"

train_and_test() {
    local config=configs/scenes/$1.py folder=$out/$1
    mmhoi train "$config" --work-dir "$folder"
    mmhoi test "$config" "$folder/last_checkpoint" --work-dir "$folder"
}

echo "Training two small models side by side, for about two minutes. Logs: $out/*.log"
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
declare -a jobs_started=()
for method in baseline cadg_jsd; do
    OMP_NUM_THREADS=1 train_and_test "$method" >"$out/$method.log" 2>&1 &
    jobs_started+=($!)
done
for job in "${jobs_started[@]}"; do
    wait "$job" || { tail -n 5 "$out"/*.log >&2; exit 1; }
done

printf '\nPredCls R@1 on generated scenes\n%-10s %6s %8s\n' "" seen unseen
for method in baseline cadg_jsd; do
    awk -v method="$method" '$1 == "trainval" { seen = $2 } $1 == "test" { unseen = $2 }
        END { printf "%-10s %6s %8s\n", method, seen, unseen }' "$out/$method.log"
done

printf '\nA real photograph, with the default model (DETR is a 170 MB download):\n'
photograph=$(python -c "import matplotlib; print(matplotlib.get_data_path())")/sample_data/grace_hopper.jpg
mmhoi detect "$photograph" --out "$out"
echo "The picture: $out/grace_hopper.jpg"
