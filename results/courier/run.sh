#!/usr/bin/env bash
# Trains and plays the courier of docs/results.md.
source "$(dirname "$0")/../common.sh" courier courier_1 traced

train full --phase warmstart
train brief --phase 1 --set warmstart.steps=150
answer base "$base" 1
answer warmstart full/warmstart 1
answer brief-warmstart brief/warmstart 1
answer brief-grpo brief/phase1 1

mode=steps
train steps --curriculum courier_steps --profile cpu
answer steps-phase1 steps/phase1 1
dispatchlab solve courier 1.jsonl --mode steps --prompt terse --policy "model:$base" -o "$replies/steps-base-1.jsonl"
