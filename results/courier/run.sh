#!/usr/bin/env bash
# Trains and plays the courier of docs/results.md.
source "$(dirname "$0")/../common.sh" courier courier_1 traced

train full --phase warmstart
train brief --phase 1 --set warmstart.steps=150
answer base "$base" 1
answer warmstart full/warmstart 1
answer brief-warmstart brief/warmstart 1
answer brief-grpo brief/phase1 1
