"""An export where it lands: with another user, in Ollama, before older readers, and by its card alone."""

import json
import os
import re
import shutil
from importlib.resources import files

import pytest
import torch
from transformers import AutoConfig, AutoTokenizer

from dispatchlab.envs import play
from dispatchlab.integrations.modelfile import ChatLayout, modelfile
from dispatchlab.integrations.older_formats import add_older_formats
from dispatchlab.lm.chat import ChatFormat
from tests.helpers import SHIPMENT, read_rows, shipment_problems
from tests.tiny import tiny_tokenizer

CHATML_MODELFILE = r'''FROM .
TEMPLATE """{{- if .System }}{{ "<|im_start|>system\n" }}{{ .System }}{{ "<|im_end|>\n<|im_start|>user\n" }}
{{- else }}{{ "<|im_start|>user\n" }}
{{- end }}
{{- range .Messages }}
{{- if eq .Role "assistant" }}{{ .Content }}{{ "<|im_end|>\n<|im_start|>user\n" }}
{{- else if ne .Role "system" }}{{ .Content }}{{ "<|im_end|>\n<|im_start|>assistant\n" }}
{{- end }}
{{- end }}"""
PARAMETER stop "<|im_end|>"
PARAMETER temperature 0
PARAMETER repeat_penalty 1
PARAMETER num_ctx 8192'''
WITH_LENGTHS = (
    "{% for message in messages %}<|im_start|>{{ message.role }} {{ message.content | length }}\n"
    "{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
ENDS = {
    "qwen2_5": "<|im_end|>",
    "qwen3": "<|im_end|>",
    "qwen3_5_think": "<|im_end|>",
    "llama3_2": "<|eot_id|>",
    "gemma": "<end_of_turn>",
    "gemma3": "<end_of_turn>",
    "phi3_5": "<|end|>",
    "deepseek_r1_distill": "<\N{FULLWIDTH VERTICAL LINE}end▁of▁sentence\N{FULLWIDTH VERTICAL LINE}>",
    "gptoss": "<|return|>",
}


def chat_format(family, thinking=False):
    template = (files("trl") / "chat_templates" / f"{family}.jinja").read_text(encoding="utf-8")
    tokenizer = tiny_tokenizer(template, eos=ENDS[family])
    tokenizer.add_special_tokens({"bos_token": "<bos>"})
    return ChatFormat(tokenizer, thinking=thinking)


@pytest.mark.parametrize("flags", [[], ["--adapter"]])
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o027, 0o640)])
def test_files_get_the_modes_of_any_new_file(cli, finished_once, tmp_path, flags, umask, mode):
    before = os.umask(umask)
    try:
        cli("export", finished_once, *flags, "-o", tmp_path / "model")
    finally:
        os.umask(before)
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "model").iterdir()} == {mode}
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o777 & ~umask


def test_the_modelfile_has_the_template_the_stop_token_and_greedy_settings(cli, finished_once, tmp_path):
    cli("export", finished_once, "-o", tmp_path / "model")
    lines = (tmp_path / "model/Modelfile").read_text().splitlines()
    assert [line for line in lines if line and line[0] != "#"] == CHATML_MODELFILE.splitlines()


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("family", ENDS)
def test_ollama_is_given_the_text_that_each_family_is_trained_on(family, thinking):
    chat = chat_format(family, thinking)
    (transcript,) = play(shipment_problems("easy", 1), SHIPMENT.policies["reference"])
    thought = "Hm." + chat.tokenizer.decode(chat.empty_thought).removeprefix("<think>") if thinking else ""
    messages = [
        each | {"content": thought + each["content"]} if each["role"] == "assistant" else each
        for each in transcript.messages[:7]
    ]
    trained = chat.episode(messages)
    prompt = chat.tokenizer.decode(trained.ids[: trained.reply_starts[-1]])
    assert ChatLayout.of(chat).write(messages[:-1]) == prompt
    assert f'PARAMETER stop "{ENDS[family]}"' in modelfile(chat, 4096)


def test_a_templates_own_text_is_no_syntax_in_the_modelfile():
    odd = '{{ .Prompt }} """\nSYSTEM'
    chat = ChatFormat(tiny_tokenizer("{{ " + json.dumps(odd) + " }}" + tiny_tokenizer().chat_template))
    text = modelfile(chat, 4096)
    assert (text.count('"""'), "\nSYSTEM" in text, json.dumps(odd)[:-1] in text) == (2, False, True)


def test_a_template_that_ollama_cannot_follow_is_owned_up_to(cli, finished_once, tiny_dir, tmp_path):
    base = shutil.copytree(tiny_dir, tmp_path / "base")
    (base / "chat_template.jinja").write_text(WITH_LENGTHS)
    result = cli("export", finished_once, "--model", base, "-o", tmp_path / "model")
    assert (result.code, "has no Modelfile" in result.err) == (0, True)
    assert not (tmp_path / "model/Modelfile").exists()
    assert "ollama create" not in (tmp_path / "model/README.md").read_text()


LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 64}
LINEAR = {"rope_type": "linear", "factor": 8.0}


@pytest.mark.parametrize(
    ("kind", "older"),
    [
        ("llama", {"rope_theta": 1e5}),
        ("llama", {"rope_theta": 5e5, "rope_scaling": LLAMA3}),
        ("phi3", {"rope_theta": 2e4, "partial_rotary_factor": 0.75}),
        ("gemma3_text", {"rope_theta": 2e6, "rope_local_base_freq": 2e4, "rope_scaling": LINEAR}),
        ("gpt2", {}),
        ("gemma3", {}),
    ],
)
def test_older_readers_find_their_keys_and_transformers_reads_the_same(tmp_path, kind, older):
    base, export = tmp_path / "base", tmp_path / "export"
    base.mkdir()
    (base / "tokenizer.model").write_bytes(b"pieces")
    (base / "preprocessor_config.json").write_text("{}")
    config = AutoConfig.for_model(kind, dtype="float32", **json.loads(json.dumps(older)))
    config.save_pretrained(export)
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|im_start|>"]})
    tokenizer.save_pretrained(export)
    add_older_formats(export, str(base))
    written = json.loads((export / "config.json").read_text())
    assert {key: written.get(key) for key in older} == older
    rope = getattr(AutoConfig.from_pretrained(export), "rope_parameters", None)
    assert rope == getattr(config, "rope_parameters", None)
    written = json.loads((export / "tokenizer_config.json").read_text())
    assert (written["tokenizer_class"], "extra_special_tokens" in written) == (
        "PreTrainedTokenizerFast",
        False,
    )
    assert AutoTokenizer.from_pretrained(export).all_special_tokens == tokenizer.all_special_tokens
    assert (export / "tokenizer.model").read_bytes() == b"pieces"
    assert (export / "preprocessor_config.json").exists() == (kind == "gemma3")


@pytest.mark.parametrize("flags", [[], ["--adapter"]])
def test_the_cards_example_prints_the_reply_that_eval_gets(
    cli, finished_once, tiny_dir, tmp_path, flags, monkeypatch, capsys
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # the example is in fp32
    cli("export", finished_once, "--stage", "warmstart", *flags, "-o", tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text()
    tasks = ["--tier", "easy", "--split", "val", "--episodes", 1, "--max-reply-tokens", 512]
    cli(
        "eval", "shipment", *tasks, "--policy", f"model:{tmp_path / 'model'}", "-o", tmp_path / "played.jsonl"
    )
    (played,) = read_rows(tmp_path / "played.jsonl")
    assert re.findall(r"```text\n(.*?)\n```", card, re.DOTALL) == [
        m["content"] for m in played["messages"][:2]
    ]
    example = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path / "model")
    exec(example.replace("base = 'tiny'", f"base = {str(tiny_dir)!r}"), {})
    assert capsys.readouterr().out == played["replies"][0] + "\n"
