import json

import pytest

from dispatchlab.adapters import record_prompt
from dispatchlab.cli.policies import ModelSettings, find_player
from dispatchlab.envs import Prompt
from dispatchlab.envs.loop import demonstrate
from dispatchlab.envs.task_files import save_tasks
from dispatchlab.evaluation import evaluate
from dispatchlab.lm.calibration import TokenBudget
from dispatchlab.lm.chat import ChatFormat
from dispatchlab.lm.policy import ModelPolicy
from dispatchlab.lm.samplers.base import Sample
from tests.conftest import QUICK
from tests.helpers import SHIPMENT, read_rows, shipment_problems
from tests.tiny import save_tiny, tiny_model, tiny_tokenizer

CHAT = ChatFormat(tiny_tokenizer())
END_TURN = CHAT.reply('{"action_type":"end_turn"}')


class EndsEachTurn:
    def sample(self, requests):
        return [Sample(ids := END_TURN[: each.max_tokens], [0.0] * len(ids)) for each in requests]


def played(mode, reply, beyond_the_prompt):
    (problem,) = shipment_problems("easy", 1, mode)
    prompt = CHAT.episode(demonstrate(problem).messages).written.index(True)
    policy = ModelPolicy(EndsEachTurn(), CHAT, TokenBudget(reply, prompt + beyond_the_prompt))
    return evaluate([problem], policy), policy.tokens[0]


@pytest.mark.parametrize(
    ("mode", "reply", "beyond_the_prompt", "cut_off"),
    [
        pytest.param("turns", 100, 5000, False, id="whole"),
        pytest.param("one_shot", len(END_TURN), len(END_TURN), False, id="ends on its last token"),
        pytest.param("turns", len(END_TURN) - 1, 5000, True, id="within a reply"),
        pytest.param("one_shot", len(END_TURN) - 1, 5000, True, id="within the last reply"),
        pytest.param("turns", 100, len(END_TURN) + 1, True, id="between turns"),
    ],
)
def test_an_episode_that_runs_out_of_tokens_is_marked(mode, reply, beyond_the_prompt, cut_off):
    evaluation, tokens = played(mode, reply, beyond_the_prompt)
    assert tokens.cut_off is cut_off
    assert evaluation.cut_off == ({evaluation.transcripts[0].task_id} if cut_off else set())


@pytest.mark.slow
def test_eval_counts_what_a_short_context_cuts_off_between_turns(cli, tmp_path):
    """The model stops at once, so every reply is whole, and the observations fill its context."""
    (problem,) = shipment_problems("easy", 1)
    context = len(CHAT.episode(demonstrate(problem).messages).ids)
    stops = list(range(2, len(CHAT.tokenizer)))
    model = save_tiny(tmp_path / "short", tiny_model(max_position_embeddings=context, eos_token_id=stops))
    flags = ["--tier", "easy", "--split", "val", "--episodes", 1, "-o", tmp_path / "out.jsonl", "--json"]
    result = cli("eval", "shipment", "--policy", f"model:{model}", *flags)
    assert (result.code, json.loads(result.out)["cut_off"]) == (0, 1)
    assert "1 of 1 episodes ran out of tokens" in result.err
    (row,) = read_rows(tmp_path / "out.jsonl")
    assert row["cut_off"] and len(row["replies"]) > 1


def test_a_trained_model_may_take_more_replies_than_the_environments_teacher(tmp_path):
    """This one stops at once and ends no turn, so it takes every reply that the rules allow."""
    stops = list(range(2, len(CHAT.tokenizer)))
    folder, problems = save_tiny(tmp_path, tiny_model(eos_token_id=stops)), shipment_problems("easy", 1)

    def cut_off():
        player = find_player(f"model:{folder}", problems, ModelSettings(None, None, 1, 0, 1, "terse"))
        return evaluate(player.problems, player.policy).cut_off

    assert cut_off()
    record_prompt(folder, Prompt(style="terse"))
    assert not cut_off()


@pytest.mark.slow
def test_training_counts_what_a_short_context_cuts_off_between_turns(cli, tmp_path, run):
    problems = shipment_problems("easy", 4)
    save_tasks(tmp_path / "tasks.jsonl", SHIPMENT, [each.task for each in problems], "train")
    context = max(len(CHAT.episode(demonstrate(each).messages).ids) for each in problems)
    stops = list(range(2, len(CHAT.tokenizer)))
    model = save_tiny(tmp_path / "short", tiny_model(max_position_embeddings=context, eos_token_id=stops))
    flags = ["--model", model, "--output-dir", run, "--init-from", "base", "--max-steps", 1]
    result = cli("train", *QUICK, "--phase", 1, "--tasks", tmp_path / "tasks.jsonl", *flags)
    assert " cut off" in result.out, result.err
    assert [row["cut_off"] for row in read_rows(run / "phase1/metrics.jsonl")] == [1]
