import json

import pytest

from dispatchlab.lm.policy import ModelPolicy
from tests.rewards.test_model_judge import KEY, VERDICT, files_holding, judge_server, says
from tests.train.runs import steps_logged

WRITES_TO_ALL = json.dumps(
    [{"action_type": "communicate_eta", "shipment_id": f"SHIP-00{n}", "message": "Soon."} for n in (1, 2)]
)


@pytest.fixture
def talkative(monkeypatch):
    """A tiny model writes to no customer, so its samples are read as a reply that does."""
    sample = ModelPolicy.reply

    def reply(self, situations):
        return [None if text is None else WRITES_TO_ALL for text in sample(self, situations)]

    monkeypatch.setattr(ModelPolicy, "reply", reply)


@pytest.mark.slow
def test_training_stops_when_the_judge_fails_and_goes_on_when_it_is_back(
    train, cli, run, tmp_path, talkative, monkeypatch
):
    monkeypatch.setenv("DISPATCHLAB_JUDGE_API_KEY", KEY)
    monkeypatch.setenv("DISPATCHLAB_CACHE", str(tmp_path / "cache"))
    mended = False

    def answer():
        down = not mended and any((run / "phase1").rglob("complete.json"))
        return (503, {}) if down else says(VERDICT)

    with judge_server(answer) as (judge, requests):
        flags = ["--phase", 1, "--save-steps", 1]
        flags += ["--set", f"phase1.rewards.communication.judge={judge.model_dump_json()}"]
        assert (train(*flags, "--dry-run").code, requests) == (0, [])
        stopped = train(*flags)
        assert (stopped.code, "the judge referee" in stopped.err) == (1, True)
        assert steps_logged(run, "phase1") == [1]
        mended = True
        resumed = train(*flags)
        assert (resumed.code, "going on from step 1" in resumed.out) == (0, True)
        assert steps_logged(run, "phase1") == [1, 2]
        requests.clear()
        assert cli("report", run).code == 0
        assert cli("export", run, "-o", tmp_path / "export").code == 0
    assert requests == []
    assert files_holding(tmp_path, KEY) == []
