#!/usr/bin/env bash
# Trains and plays the pack_route model of docs/results.md.
source "$(dirname "$0")/../common.sh" pack_route pack_route_easy coarse

train first --phase warmstart
train second --phase warmstart --init-from first/warmstart \
  --set seed=1 --set warmstart.steps=1125 --set warmstart.learning_rate=4e-4
train grpo --phase 1 --init-from second/warmstart
answer base "$base" easy
answer warmstart first/warmstart easy
answer longer second/warmstart easy
answer phase1 grpo/phase1 easy
