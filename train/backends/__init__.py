"""How a model is loaded and sampled: plainly, with vLLM or with Unsloth. And the memory that takes."""
