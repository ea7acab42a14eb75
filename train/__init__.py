"""The curriculum: a warm start, then four phases of GRPO."""
