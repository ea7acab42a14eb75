#!/usr/bin/env bash
# Trains and plays all of shipment in docs/results.md.
source "$(dirname "$0")/../common.sh" shipment shipment turns

train long
[ -d adapter ] || dispatchlab export long --adapter --precision fp16 -o adapter
answer base "$base" easy medium hard
answer warmstart long/warmstart medium
answer phase4 adapter easy medium hard

train quick --profile cpu # what `make train` runs on a CPU
for stage in warmstart phase{1..4}; do
  answer "quick-$stage" "quick/$stage" easy
done

easy='[{env: shipment, tier: easy}]'
on_easy=(--set "warmstart.tasks=$easy" --set "val=$easy" --set warmstart_step_factor=1 --set step_factor=0.2)
train brief "${on_easy[@]}" --phase 1 --set warmstart.steps=30
train control "${on_easy[@]}" --phase warmstart --init-from brief/warmstart --set warmstart.steps=200 --set seed=1
answer brief-warmstart brief/warmstart easy
answer brief-grpo brief/phase1 easy
answer brief-control control easy

train naive --curriculum shipment_naive --profile cpu
answer naive-warmstart naive/warmstart easy medium
answer naive-phase1 naive/phase1 easy medium
