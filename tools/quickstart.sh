#!/usr/bin/env bash
# Installs into .venv, trains three small models on generated scenes, draws their curves of seen
# against unseen recall, and finds the interactions in a real photograph.
set -euo pipefail
source "$(dirname "$0")/venv.sh" .
out=work_dirs/quickstart

echo "Training the baseline, CADG-JSD and our recipe on generated scenes, for about two minutes."
mmhoi compare configs/scenes/{baseline,cadg_jsd,unseen}.py --seeds 1 --jobs 3 --out "$out/compare" \
    --metrics unseen/area seen/R@1 unseen/R@1 unseen/R@1_for_{1,2,5,10} --cfg-options data.count=3000
cat <<TEXT

R@1 is the share of true interactions whose verb a model ranks first; unseen ones join a verb and
an object that training never showed together. R@1_for_N is the unseen R@1 that N points of seen R@1
buy, and the area is that under the whole curve: $out/compare/curves.png
TEXT

printf '\nA real photograph, with the default model (a download of 1.7 GB, once):\n'
photograph=$(python -c "import matplotlib; print(matplotlib.get_data_path())")/sample_data/grace_hopper.jpg
mmhoi detect "$photograph" --out "$out"
echo "The picture: $out/grace_hopper.jpg"
