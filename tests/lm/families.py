"""A tiny random model of each family, with its real architecture and its chat template from TRL."""

from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from string import printable

import torch
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    GenerationConfig,
    PreTrainedTokenizerFast,
)

from dispatchlab.envs.loop import demonstrate
from dispatchlab.envs.task_files import save_tasks
from tests.conftest import RECIPES
from tests.helpers import SHIPMENT, shipment_problems

TEMPLATES = files("trl") / "chat_templates"
# TRL has none of Mistral's. This one does what theirs do: the system message moves to the last user message,
# and a reply begins with a space. tests/backends/test_vllm.py tries the real ones.
LIKE_MISTRALS = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}{{ '[INST] ' }}"
    "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}{% endif %}"
    "{{ m.content + '[/INST]' }}{% elif m.role == 'assistant' %}{{ ' ' + m.content | trim + eos_token }}"
    "{% endif %}{% endfor %}"
)


def real(name):
    return (TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")


@dataclass(frozen=True)
class Marks:
    eos: str
    others: str = ""
    bos: str | None = None
    space_first: bool = False
    """As SentencePiece does, it puts a space before a text."""


QWEN = Marks("<|im_end|>", "<|endoftext|> <|im_start|>")
GEMMA = Marks("<eos>", "<start_of_turn> <end_of_turn>", "<bos>")
GEMMA_4 = Marks("<eos>", "<|turn> <turn|> <|channel> <channel|> <|think|>", "<bos>")
LLAMA = Marks("<|eot_id|>", "<|start_header_id|> <|end_header_id|>", "<|begin_of_text|>")
PHI = Marks("<|endoftext|>", "<|system|> <|user|> <|assistant|> <|end|>", space_first=True)
MISTRAL = Marks("</s>", "[INST] [/INST]", "<s>", space_first=True)
R1 = Marks("<｜end▁of▁sentence｜>", "<｜User｜> <｜Assistant｜>", "<｜begin▁of▁sentence｜>")  # noqa: RUF001
HARMONY = Marks("<|return|>", "<|start|> <|end|> <|channel|> <|message|>")

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 4096}
WINDOWS = {"sliding_window": 64, "layer_types": ["sliding_attention", "full_attention"]}
ROPE_3D = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
RECURRENT = {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 1}
RECURRENT |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "linear_num_value_heads": 2}
RECURRENT |= {"rope_parameters": ROPE_3D | {"partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]}}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION |= {"image_size": 28, "patch_size": 14}
QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "patch_size": 2}
QWEN_VISION |= {"out_hidden_size": 32, "num_position_embeddings": 16}


@dataclass(frozen=True)
class Family:
    architecture: str
    template: str | None
    marks: Marks
    text: dict = field(default_factory=dict)
    vision: dict | None = None
    thinks: bool = False
    on_tree: bool = True

    def tokenizer(self):
        marks = self.marks
        vocabulary = Tokenizer.from_str(_vocabulary(marks.space_first))
        vocabulary.add_special_tokens([marks.eos, *marks.others.split()])
        vocabulary.add_tokens([AddedToken(each, special=False) for each in ("<think>", "</think>")])
        return PreTrainedTokenizerFast(
            tokenizer_object=vocabulary, eos_token=marks.eos, bos_token=marks.bos, chat_template=self.template
        )

    def model(self, **changes):
        tokenizer = self.tokenizer()
        text = SIZES | {
            f"{each}_token_id": getattr(tokenizer, f"{each}_token_id") for each in ("eos", "bos", "pad")
        }
        text |= {"vocab_size": len(tokenizer), "initializer_range": 0.1} | self.text | changes
        torch.manual_seed(0)
        if self.vision is None:
            return AutoModelForCausalLM.from_config(AutoConfig.for_model(self.architecture, **text))
        config = AutoConfig.for_model(self.architecture, text_config=text, vision_config=dict(self.vision))
        config.mm_tokens_per_image = 4
        return AutoModelForImageTextToText.from_config(config)

    def save(self, folder, model=None, tokenizer=None):
        (model or self.model()).save_pretrained(folder)
        (tokenizer or self.tokenizer()).save_pretrained(folder)
        # With many ways to stop, a random model writes short replies. These ids stand for no text of ours.
        GenerationConfig(eos_token_id=list(range(_STOP_TOKENS))).save_pretrained(folder)
        return folder


FAMILIES = {
    "Qwen2.5": Family("qwen2", real("qwen2_5"), QWEN),
    "Qwen3": Family("qwen3", real("qwen3"), QWEN, thinks=True),
    "Qwen3.5": Family("qwen3_5", real("qwen3_5_think"), QWEN, RECURRENT, QWEN_VISION, True, on_tree=False),
    "Qwen3-VL": Family(
        "qwen3_vl",
        real("qwen3_vl"),
        QWEN,
        {"rope_parameters": ROPE_3D},
        QWEN_VISION | {"deepstack_visual_indexes": [0]},
    ),
    "Llama 3.2": Family("llama", real("llama3_2"), LLAMA),
    "Gemma 2": Family("gemma2", real("gemma"), GEMMA, WINDOWS, on_tree=False),
    "Gemma 3": Family("gemma3", real("gemma3"), GEMMA, WINDOWS, VISION, on_tree=False),
    "Phi-3.5": Family("phi3", real("phi3_5"), PHI, {"sliding_window": 2047}, on_tree=False),
    "Mistral": Family("mistral", LIKE_MISTRALS, MISTRAL, {"sliding_window": None}),
    "Mistral 3": Family(
        "mistral3",
        LIKE_MISTRALS,
        MISTRAL,
        {"model_type": "mistral", "sliding_window": None},
        VISION | {"model_type": "pixtral"},
    ),
    "R1-distill": Family("llama", real("deepseek_r1_distill"), R1, thinks=True),
    "gpt-oss": Family(
        "gpt_oss",
        real("gptoss"),
        HARMONY,
        WINDOWS | {"num_local_experts": 2, "num_experts_per_tok": 1, "max_position_embeddings": 131072},
        thinks=True,
        on_tree=False,
    ),
    "a base model": Family("llama", None, Marks("<|end_of_text|>", bos="<|begin_of_text|>")),
}
_STOP_TOKENS = 100


@cache
def _vocabulary(space_first):
    """Merges across words keep an episode short. As in real vocabularies, none runs past a line's end."""
    tokenizer = Tokenizer(models.BPE())
    lines = pre_tokenizers.Split(Regex("\n+"), "isolated")
    if space_first:
        spaces = {"prepend_scheme": "first", "split": False}
        steps, alphabet = [pre_tokenizers.Metaspace(**spaces), lines], list(printable)
        tokenizer.decoder = decoders.Metaspace(**spaces)
    else:
        steps = [lines, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
        alphabet, tokenizer.decoder = pre_tokenizers.ByteLevel.alphabet(), decoders.ByteLevel()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    stops = [f"<stop {number}>" for number in range(_STOP_TOKENS)]
    trainer = trainers.BpeTrainer(
        vocab_size=700, special_tokens=stops, initial_alphabet=alphabet, show_progress=False
    )
    texts = [each["content"] for problem in one_turn_problems() for each in demonstrate(problem).messages]
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str()


@cache
def one_turn_problems():
    return [
        replace(each, task=each.task.model_copy(update={"turns": 1})) for each in shipment_problems("easy", 4)
    ]


def briefly(folder):
    """The flags for two steps of a warm start and two of a phase, with a reward under which no group ties."""
    folder.mkdir(exist_ok=True)
    save_tasks(folder / "tasks.jsonl", SHIPMENT, [each.task for each in one_turn_problems()], "train")
    settings = ["warmstart.steps=2", "warmstart_step_factor=1", "val_tasks=1", "group_size=3", "lora_rank=2"]
    settings += [f"rewards.short.function={RECIPES}/house.py:short", "save_steps=1"]
    flags = ["--curriculum", RECIPES / "quick.yaml", "--profile", RECIPES / "tiny.yaml", "--phase", 1]
    return [
        str(each) for each in (*flags, "--tasks", folder / "tasks.jsonl", *(f"--set={s}" for s in settings))
    ]
