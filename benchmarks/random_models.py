"""Real architectures with random weights, and a tokenizer trained on our transcripts. Needs no download."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from dispatchlab.envs import Problem, get_environment
from dispatchlab.envs.loop import demonstrate
from dispatchlab.lm.hardware import has_gpu

CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]

_KEYS = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads head_dim"
QWEN_1_5B = dict(zip(_KEYS.split(), (151_936, 1536, 8960, 28, 12, 128), strict=True))
SMALL = dict(zip(_KEYS.split(), (2048, 256, 512, 2, 4, 64), strict=True))
"""The least that every GPU kernel takes."""
TOY = dict(zip(_KEYS.split(), (1024, 64, 64, 1, 4, 16), strict=True))


def train_vocabulary(problems: Iterable[Problem], size: int, across_words: bool = False) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not across_words)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    transcripts = filter(None, map(demonstrate, problems))
    tokenizer.train_from_iterator((m["content"] for each in transcripts for m in each.messages), trainer)
    return tokenizer


def save_random_model(folder: Path, kind: str, sizes: Mapping[str, int]) -> Path:
    shipment = get_environment("shipment")
    problems = (Problem(shipment, shipment.task("medium", "train", index), "turns") for index in range(20))
    stored = json.loads(train_vocabulary(problems, sizes["vocab_size"]).to_str())
    # An id with no text would make all replies equally empty, and leave GRPO nothing to compute.
    vocabulary = stored["model"]["vocab"]
    vocabulary |= {
        f"w{token}{'x' * (token % 7)}": token for token in range(len(vocabulary), sizes["vocab_size"])
    }
    PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(json.dumps(stored)), eos_token=_SPECIAL[2], chat_template=CHATML
    ).save_pretrained(folder)
    fixed = {"num_key_value_heads": 2, "tie_word_embeddings": True, "max_position_embeddings": 8192}
    # Wide enough at any size that attention matters, or a wrong mask would go unseen.
    spread = 0.8 / sizes["hidden_size"] ** 0.5
    config = AutoConfig.for_model(
        kind, **sizes, **fixed, initializer_range=spread, bos_token_id=None, eos_token_id=2
    )
    torch.manual_seed(0)
    with torch.device("cuda" if has_gpu() else "cpu"):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return folder
