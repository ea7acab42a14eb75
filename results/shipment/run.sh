#!/usr/bin/env bash
# Trains and plays all of shipment in docs/results.md, in runs/results. Training resumes if it is cut short.
# Your replies replace those beside this script, so that benchmarks/results.py grades yours.
set -euo pipefail
cd "$(dirname "$0")/../.."
replies=$PWD/results/shipment/replies
mkdir -p runs/results
cd runs/results

train() { dispatchlab train --curriculum shipment --profile cpu_long --output-dir "$@"; }
answer() { # name, weights, tiers
  for tier in "${@:3}"; do
    dispatchlab tasks shipment --tier "$tier" --split test --count 100 -o "$tier.jsonl"
    dispatchlab solve shipment "$tier.jsonl" --policy "model:$2" -o "$replies/$1-$tier.jsonl"
  done
}

train shipment
[ -d adapter ] || dispatchlab export shipment --adapter --precision fp16 -o adapter
answer base HuggingFaceTB/SmolLM2-135M-Instruct easy medium
for stage in warmstart phase1 phase2 phase3; do
  answer "$stage" "shipment/$stage" easy medium
done
answer phase4 adapter easy medium hard

easy='[{env: shipment, tier: easy}]'
on_easy=(--set "warmstart.tasks=$easy" --set "val=$easy" --set warmstart_step_factor=1 --set step_factor=0.2)
train brief "${on_easy[@]}" --phase 1 --set warmstart.steps=30
train control "${on_easy[@]}" --phase warmstart --init-from brief/warmstart --set warmstart.steps=200 --set seed=1
answer brief-warmstart brief/warmstart easy
answer brief-grpo brief/phase1 easy
answer brief-control control easy
