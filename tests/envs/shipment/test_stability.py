"""Published figures rest on the tasks and scores of easy, medium and hard, so a change must be meant."""

import json
from hashlib import sha256

import pytest

from dispatchlab.envs import Problem, play
from dispatchlab.envs.task_files import save_tasks
from tests.helpers import SHIPMENT, shipment_problems

DIGESTS = {
    "easy": ("593146aa1e78c6be", "77ba903a604996eb"),
    "medium": ("5f48d9ab838b3674", "a1fab287374b0873"),
    "hard": ("5cab8c7ccd0fcdd4", "5394bcea5573bcbd"),
}


def tasks_of(tier):
    return [SHIPMENT.named(tier), *(problem.task for problem in shipment_problems(tier, 20))]


def digest(content):
    return sha256(content).hexdigest()[:16]


@pytest.mark.parametrize("tier", DIGESTS)
def test_the_task_file_is_the_same_byte_for_byte(tier, tmp_path):
    save_tasks(tmp_path / "tasks.jsonl", SHIPMENT, tasks_of(tier), "val")
    assert digest((tmp_path / "tasks.jsonl").read_bytes()) == DIGESTS[tier][0]


@pytest.mark.parametrize("tier", DIGESTS)
@pytest.mark.slow
def test_the_scores_are_the_same(tier):
    problems = [Problem(SHIPMENT, task, mode) for task in tasks_of(tier) for mode in SHIPMENT.modes]
    rows = [
        [
            f"{value:.6f}"
            for value in (facts.outcome.score, facts.outcome.metrics["raw_score"], facts.progress)
        ]
        for policy in (SHIPMENT.policies["reference"], SHIPMENT.policies["random"], SHIPMENT.learner)
        for facts in (transcript.facts for transcript in play(problems, policy))
    ]
    assert digest(json.dumps(rows).encode()) == DIGESTS[tier][1]
