"""The parts of a model card that show how to use the model: its prompt, and code that runs as it stands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from transformers import MODEL_FOR_CAUSAL_LM_MAPPING

from dispatchlab.config import Source
from dispatchlab.envs import Message, Problem, Prompt
from dispatchlab.envs.loop import Conversation
from dispatchlab.lm.loading import PretrainedModel

TEMPLATE_FILE = "chat_template.jinja"
_REPLY_TOKENS, _THINKING_REPLY_TOKENS = 512, 4096


@dataclass(frozen=True)
class Contents:
    """What an exported folder holds."""

    model: str
    base: PretrainedModel | None
    """`None` where an adapter was exported without it at hand."""
    merged: bool
    has_modelfile: bool = False

    @property
    def on_hub(self) -> bool:
        return not (Path(self.model).is_absolute() or Path(self.model).exists())

    @property
    def public_name(self) -> str:
        """A local path is nobody else's business."""
        return self.model if self.on_hub else Path(self.model).name


def usage(contents: Contents, prompt: Prompt, tasks: Source | None) -> list[str]:
    """The paragraphs under the headings Prompt and Example."""
    paragraphs = ["## Prompt"]
    messages: Sequence[Message] = [Message(role="user", content="Put a task's prompt here.")]
    if tasks and (tiers := tasks.environment.tiers):
        # Generated, since the tasks that it was trained on may be private.
        environment = tasks.environment
        task = environment.task(tasks.tier or tiers[0], "val", 0)
        problem = Problem(environment, task, environment.resolve_mode(tasks.mode), prompt)
        opening = Conversation(problem).situation(0)
        messages = opening.prompt
        paragraphs.append(
            f"It expects dispatchlab's {prompt.style} prompt, word for word. A task of {code(tasks.label)} "
            "opens with these messages, and what comes of each reply is the next user message."
        )
        for message in messages:
            paragraphs += [f"{message['role'].capitalize()}:", _fenced(message["content"], "text")]
        if opening.menu:
            paragraphs.append(
                "Each decision is a chat of its own: the system message and the newest user message. "
                "It was scored with its replies held to the menu, and a server won't hold them so."
            )
    else:
        paragraphs.append(
            f"It expects dispatchlab's {prompt.style} prompt, which `dispatchlab play ENV --prompt "
            f"{prompt.style}` prints. This card has no task to show it on."
        )
        if prompt.system:
            paragraphs += ["Its own system message is:", _fenced(prompt.system, "text")]
    example = _fenced(_example(contents, messages, prompt), "python")
    return [*paragraphs, "## Example", "Run this in the model's folder.", example, *_serving(contents)]


def _example(contents: Contents, messages: Sequence[Message], prompt: Prompt) -> str:
    base = contents.base
    is_causal = base is None or type(base.config) in MODEL_FOR_CAUSAL_LM_MAPPING
    auto_model = "AutoModelForCausalLM" if is_causal else "AutoModelForImageTextToText"
    options = f"max_new_tokens={_THINKING_REPLY_TOKENS if prompt.thinking else _REPLY_TOKENS}"
    lines = [f"from transformers import {auto_model}, AutoTokenizer", ""]
    if contents.merged:
        lines += [
            'tokenizer = AutoTokenizer.from_pretrained(".")',
            f'model = {auto_model}.from_pretrained(".")',
        ]
    else:
        options += ", do_sample=False, repetition_penalty=1.0"
        lines.insert(0, "from peft import PeftModel")
        lines += [
            f"base = {contents.public_name!r}" + ("" if contents.on_hub else "  # the path of its folder"),
            f'model = PeftModel.from_pretrained({auto_model}.from_pretrained(base, dtype="float32"), ".")',
            "tokenizer = AutoTokenizer.from_pretrained(base)",
        ]
        if base:
            options += f", eos_token_id={sorted(base.chat.stop_ids)}"
            lines += [f'with open("{TEMPLATE_FILE}", encoding="utf-8") as file:']
            lines += ["    tokenizer.chat_template = file.read()"]
    lines += [
        "messages = [",
        *(f"    {dict(message)!r}," for message in messages),
        "]",
        'inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")',
        f"output = model.generate(**inputs, {options})",
        'print(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))',
    ]
    return "\n".join(lines)


def _serving(contents: Contents) -> list[str]:
    if not contents.merged:
        return []
    commands = [
        "convert_hf_to_gguf.py . --outfile model.gguf --outtype f16",
        "llama-server --model model.gguf",
    ]
    paragraphs = ["To serve it with llama.cpp:", _fenced("\n".join(commands), "sh")]
    if contents.has_modelfile:
        return [*paragraphs, "Or with Ollama:", _fenced("ollama create dispatcher -f Modelfile", "sh")]
    return [*paragraphs, "Ollama can't be given its chat template, so there is no Modelfile."]


def code(text: str) -> str:
    return "`" + re.sub(r"[^\w .:/+-]", "_", text) + "`"


def _fenced(text: str, language: str) -> str:
    """The fence is longer than any run of backticks in the text, so nothing in it can become markup."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
