#!/usr/bin/env bash
# Trains and plays all of shipment in docs/results.md.
source "$(dirname "$0")/../common.sh" shipment shipment_first_fit turns

train long
[ -d adapter ] || dispatchlab export long --adapter --precision fp16 -o adapter
answer base "$base" easy medium
answer warmstart long/warmstart medium
answer phase4 adapter easy medium hard

quick=(--curriculum shipment --profile cpu) # what `make train` runs on a CPU
train quick "${quick[@]}"
for seed in 1 2; do
  train "seed$seed" "${quick[@]}" --set "seed=$seed"
  answer "seed$seed-phase4" "seed$seed/phase4" easy medium
done
# The controls' steps are as many as took the time of the four phases.
train episode "${quick[@]}" --init-from quick/warmstart --phase 1 --max-steps 25 --set phase1.steps=2500 \
  --set phase1.imitation=0 --set phase1.credit=episode --set phase1.group_size=4 --set phase1.learning_rate=2.5e-4
train imitation "${quick[@]}" --init-from quick/warmstart --phase warmstart --set warmstart.steps=880 --set seed=1
answer quick-warmstart quick/warmstart easy medium
answer quick-phase4 quick/phase4 easy medium
answer quick-episode episode/phase1 easy medium
answer quick-imitation imitation/warmstart easy medium
