#!/usr/bin/env bash
# Trains and plays all of shipment in docs/results.md.
source "$(dirname "$0")/../common.sh" shipment shipment_first_fit turns

train long
[ -d first_fit ] || dispatchlab export long --adapter --precision fp16 -o first_fit
answer base "$base" easy medium
answer warmstart long/warmstart medium
answer phase4 first_fit easy medium hard

resorts=(--curriculum shipment_last_resorts --set val_tasks=1)
imitate() { # output, weights, seed, steps, learning rate
  train "$1" "${resorts[@]}" --phase warmstart --init-from "$2" \
    --set "seed=$3" --set "warmstart.steps=$4" --set "warmstart.learning_rate=$5"
}
imitate taught first_fit 0 300 5e-4
imitate settled taught/warmstart 1 200 3e-4
train resorts "${resorts[@]}" --phase 1 --init-from settled/warmstart
[ -d adapter ] || dispatchlab export resorts --adapter --precision fp16 -o adapter
# The control's steps are as many as took the time of that phase.
imitate control-begun settled/warmstart 2 120 2e-4
imitate control control-begun/warmstart 3 35 1e-4
answer resorts-warmstart settled/warmstart easy medium
answer resorts-phase1 adapter easy medium hard
answer resorts-imitation control/warmstart easy medium

quick=(--curriculum shipment --profile cpu) # what `make train` runs on a CPU
train quick "${quick[@]}"
for seed in 1 2 3; do
  train "seed$seed" "${quick[@]}" --set "seed=$seed"
  answer "seed$seed-phase4" "seed$seed/phase4" easy medium
done
for stage in warmstart phase{1..3}; do
  answer "seed3-$stage" "seed3/$stage" easy medium
done
# The controls' steps are as many as took the time of the four phases.
train episode "${quick[@]}" --init-from quick/warmstart --phase 1 --max-steps 25 --set phase1.steps=2500 \
  --set phase1.imitation=0 --set phase1.credit=episode --set phase1.group_size=4 --set phase1.learning_rate=2.5e-4
train imitation "${quick[@]}" --init-from quick/warmstart --phase warmstart --set warmstart.steps=880 --set seed=1
answer quick-warmstart quick/warmstart easy medium
answer quick-phase4 quick/phase4 easy medium
answer quick-episode episode/phase1 easy medium
answer quick-imitation imitation/warmstart easy medium
