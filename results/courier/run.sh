#!/usr/bin/env bash
# Trains and plays the couriers of docs/results.md.
source "$(dirname "$0")/../common.sh" courier courier_1 traced

train imitation --phase warmstart
answer warmstart imitation/warmstart 1

mode=steps
train steps --curriculum courier_steps --profile cpu
answer steps-base "$base" 1 2 3 4
answer steps-phase1 steps/phase1 1 2 3 4
