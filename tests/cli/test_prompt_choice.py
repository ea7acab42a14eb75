import json
import shutil

import pytest
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from dispatchlab.adapters import record_prompt
from dispatchlab.envs import Prompt
from dispatchlab.lm.chat import ChatFormat
from tests.helpers import SHIPMENT, read_rows
from tests.servers import mock_server
from tests.tiny import save_tiny, tiny_model, tiny_tokenizer

TASK = SHIPMENT.task("easy", "test", 0)
ONE_TASK = ["--tier", "easy", "--episodes", 1, "--mode", "one_shot"]
TERSE, FULL = Prompt(style="terse"), Prompt(style="full")
OWN = Prompt(style="full", system="You work for Acme. {rules}")
RELEASED_CARD = (
    "---\nlibrary_name: transformers\ntags:\n- dispatchlab\n- grpo\n- logistics\n---\n\n# shipment\n"
)


def opening(prompt):
    return prompt.opening(SHIPMENT.start(TASK, "one_shot"))


def save_quiet(folder, **settings):
    """A model that stops at once."""
    return save_tiny(folder, tiny_model(eos_token_id=list(range(2, len(tiny_tokenizer()))), **settings))


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("prompted")
    base = save_quiet(root / "plain")
    lora = LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM")
    get_peft_model(AutoModelForCausalLM.from_pretrained(base), lora).save_pretrained(root / "old-adapter")
    record_prompt(shutil.copytree(root / "old-adapter", root / "adapter"), OWN)
    for name, card in {
        "old-export": RELEASED_CARD,
        "export": RELEASED_CARD,
        "stranger": "---\ntags: [chat]\n---\nBetter than dispatchlab.",
        "odd-card": "---\n[\n---\n",
    }.items():
        (shutil.copytree(base, root / name) / "README.md").write_text(card)
    record_prompt(root / "export", OWN)
    return root


@pytest.fixture
def opened_with(cli, tmp_path):
    def run(policy, *flags):
        result = cli("eval", "shipment", "--policy", policy, *ONE_TASK, "-o", tmp_path / "out.jsonl", *flags)
        assert result.code == 0, result.err
        return read_rows(tmp_path / "out.jsonl")[0]["messages"][:2]

    return run


def test_the_prompts_differ():
    assert len({json.dumps(opening(prompt)) for prompt in (TERSE, FULL, OWN)}) == 3


CHOICES = {"plain": FULL, "old-adapter": TERSE, "adapter": OWN, "old-export": TERSE, "export": OWN}
CHOICES |= {"stranger": FULL, "odd-card": FULL}


@pytest.mark.parametrize("name", CHOICES)
def test_a_folder_gets_the_prompt_that_it_was_trained_on(opened_with, folders, name):
    assert opened_with(f"model:{folders / name}") == opening(CHOICES[name])


@pytest.mark.parametrize("name", ["plain", "old-adapter", "adapter", "old-export", "export"])
def test_so_does_a_hub_repository(opened_with, folders, tmp_path, monkeypatch, name):
    repository, commit = tmp_path / "hub" / f"models--acme--{name}", "0" * 40
    shutil.copytree(folders / name, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    assert opened_with(f"model:acme/{name}") == opening(CHOICES[name])


def test_the_flag_changes_the_style_and_keeps_the_system_message(opened_with, folders):
    assert opened_with(f"model:{folders / 'plain'}", "--prompt", "terse") == opening(TERSE)
    assert opened_with(f"model:{folders / 'adapter'}", "--prompt", "terse") == opening(
        Prompt(style="terse", system=OWN.system)
    )


def test_each_policy_of_a_comparison_gets_its_own(cli, folders, tmp_path):
    policies = [flag for name in ("plain", "old-adapter") for flag in ("--policy", f"model:{folders / name}")]
    result = cli("eval", "shipment", *policies, *ONE_TASK, "-o", tmp_path)
    openings = [read_rows(path)[0]["messages"][:2] for path in sorted(tmp_path.glob("[12]-*"))]
    assert openings == [opening(FULL), opening(TERSE)]
    assert "plain gets the full prompt" in result.err
    assert "old-adapter gets the terse prompt" in result.err


@pytest.mark.parametrize(("flags", "prompt"), [([], FULL), (["--prompt", "terse"], TERSE)])
def test_a_server_gets_the_full_prompt_from_eval_and_solve(cli, tmp_path, flags, prompt):
    sent, tasks = [], tmp_path / "tasks.jsonl"

    def respond(path, headers, body):
        sent.append(json.loads(body)["messages"])
        return 200, {"choices": [{"message": {"content": "[]"}}]}

    cli("tasks", "shipment", "--tier", "easy", "--split", "test", "--count", 1, "-o", tasks)
    with mock_server(respond) as url:
        flags = ["--policy", "openai:m", "--base-url", url, "--mode", "one_shot", *flags]
        cli("eval", "shipment", "--tasks", tasks, *flags)
        cli("solve", "shipment", tasks, *flags, "-o", tmp_path / "answers.jsonl")
    assert sent == [opening(prompt)] * 2


def test_the_token_budget_is_fitted_with_the_chosen_prompt(cli, opened_with, tmp_path):
    context = len(ChatFormat(tiny_tokenizer()).before_reply([], opening(FULL)))
    model = save_quiet(tmp_path / "short", max_position_embeddings=context)
    refused = cli("eval", "shipment", "--policy", f"model:{model}", *ONE_TASK, "--prompt", "full")
    assert (refused.code, "is too long" in refused.err) == (2, True)
    assert opened_with(f"model:{model}") == opening(TERSE)
    assert "terse prompt instead" in cli("eval", "shipment", "--policy", f"model:{model}", *ONE_TASK).err
