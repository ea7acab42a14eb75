"""Fine-tune language models with GRPO to do logistics work."""
