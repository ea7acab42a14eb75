"""Real architectures at toy size, with a tokenizer trained on our own transcripts. Nothing is downloaded."""

from functools import cache

import torch
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from benchmarks.random_models import CHATML, train_vocabulary
from tests.helpers import shipment_problems


@cache
def _vocabulary():
    # Merges across words make a transcript short, and the tests quick.
    return train_vocabulary(shipment_problems("medium", 20), 600, across_words=True).to_str()


def tiny_tokenizer(template=CHATML, eos="<|im_end|>"):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_vocabulary()), eos_token=eos, chat_template=template
    )


def tiny_model(kind="llama", **settings):
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 2, "head_dim": 12}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 8192}
    tokens = {
        "vocab_size": len(tiny_tokenizer()),
        "eos_token_id": 2,
        "bos_token_id": None,
        "pad_token_id": None,
    }
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **(sizes | tokens | {"initializer_range": 0.1} | settings))
    return AutoModelForCausalLM.from_config(config).eval()


def save_tiny(folder, model=None):
    (model or tiny_model()).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder
