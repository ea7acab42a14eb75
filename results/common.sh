# Sourced by each run.sh with an environment, its curriculum and its mode. Training resumes if it is cut short.
# Your replies replace those in results/, so that benchmarks/results.py grades yours.
set -euo pipefail
env=$1 curriculum=$2 mode=$3 base=HuggingFaceTB/SmolLM2-135M-Instruct
cd "$(dirname "${BASH_SOURCE[0]}")/.."
replies=$PWD/results/$env/replies
mkdir -p "runs/results/$env"
cd "runs/results/$env"

train() { dispatchlab train --curriculum "$curriculum" --profile cpu_long --output-dir "$@"; }
answer() { # name, weights, tiers
  for tier in "${@:3}"; do
    dispatchlab tasks "$env" --tier "$tier" --split test --count 100 -o "$tier.jsonl"
    dispatchlab solve "$env" "$tier.jsonl" --mode "$mode" --prompt terse --policy "model:$2" \
      -o "$replies/$1-$tier.jsonl"
  done
}
