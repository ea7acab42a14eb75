#!/usr/bin/env bash
# Trains and plays the pack_route models of docs/results.md.
source "$(dirname "$0")/../common.sh" pack_route pack_route_easy coarse

train imitation --phase warmstart
answer warmstart imitation/warmstart easy

mode=steps
train steps --curriculum pack_route_steps --profile cpu
[ -d adapter ] || dispatchlab export steps --adapter --precision fp16 -o adapter
answer steps-base "$base" medium
answer steps-phase1 steps/phase1 medium
answer steps-phase2 adapter medium
