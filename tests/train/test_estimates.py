"""What `doctor` works out of a run's memory and time."""

from dataclasses import replace

import pytest
from transformers import Qwen3Config

from dispatchlab.config import load_curriculum, load_profile
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.train.backends.duration import Duration
from dispatchlab.train.backends.footprint import Footprint
from dispatchlab.train.backends.memory import Work, remedy
from dispatchlab.train.backends.pass_times import PassTimes
from tests.conftest import QUICK
from tests.helpers import read_rows
from tests.lm.families import FAMILIES

QWEN3_06B = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28, "vocab_size": 151_936}
QWEN3_06B |= {"num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128}


def need(*settings, tokens=2000, **config):
    footprint = Footprint(Qwen3Config(**QWEN3_06B | config), 440_000_000, 155_000_000, 0, tokens, 16, 48)
    return footprint.peak(load_profile("gpu", ["precision=bf16", *settings]), 0)


def test_the_cache_is_sized_by_the_heads_and_not_by_the_hidden_size():
    cache = 50 * 2000 * 2 * 28 * 8 * 128 * 2
    (work, wide), (_, narrow) = need(), need(head_dim=64)
    assert work is Work.VAL and cache / 2 <= wide - narrow < 0.55 * cache


def test_the_logits_count():
    assert need()[1] - need(vocab_size=1000)[1] > 50 * 150_000 * 4


def test_the_fixed_sampler_has_a_second_copy_of_the_weights_and_a_padded_cache():
    padding = (64 * 2048 - 50 * 2000) * 2 * 28 * 8 * 128 * 2
    assert need("sampler=fixed")[1] - need()[1] > 2 * 595_000_000 + padding
    assert remedy(Work.VAL, load_profile("gpu", ["sampler=fixed", "val_batch=1"]), 1) == ("sampler", "tree")


def test_a_flat_update_holds_the_rows_of_every_state(tiny_dir):
    profile = load_profile("gpu", ["update=flat", "micro_batch=1000", "precision=fp32"])
    few, many = (
        Footprint.of(
            load_curriculum("shipment", [f"states={states}"]), profile, PretrainedModel.open(str(tiny_dir))
        )
        for states in (1, 8)
    )
    assert (few.trained_rows, many.trained_rows) == (4 * 9, 4 * 8 * 9)
    work, bytes_needed = many.peak(profile, 0)
    assert work is Work.FLAT_UPDATE and bytes_needed > few.peak(profile, 0)[1]


@pytest.mark.parametrize("name", FAMILIES)
def test_the_passes_of_each_family_are_timed_without_its_weights(tmp_path, name):
    (FAMILIES[name].save(tmp_path) / "model.safetensors").unlink()
    times = PassTimes.measure(PretrainedModel.open(str(tmp_path)), load_profile("gpu", ["precision=fp32"]), 2)
    assert times.takes_tree == FAMILIES[name].on_tree
    assert min(times.sampling_pass, times.token_read, times.token_trained) > 0


def test_the_time_counts_the_tokens_that_a_warm_start_trains_and_the_passes_that_drafts_save(
    tiny_dir, finished_once
):
    def duration(times):
        return Duration.of(
            load_curriculum(QUICK[1]), load_profile(QUICK[3]), PretrainedModel.open(str(tiny_dir)), times
        )

    trained = read_rows(finished_once / "warmstart/metrics.jsonl")[-1]["num_tokens"]
    assert duration(PassTimes(0, 0, 1, takes_tree=True)).warm_start == pytest.approx(trained, rel=0.25)
    passes = PassTimes(1, 0, 0, takes_tree=True)
    assert 0 < duration(passes).phases < duration(replace(passes, takes_tree=False)).phases


def test_each_of_the_last_replies_is_trained_after_a_whole_episode(tiny_dir):
    def tokens_trained(*settings):
        curriculum = load_curriculum(QUICK[1], ["credit=reply", "states=1", *settings])
        base, times = PretrainedModel.open(str(tiny_dir)), PassTimes(0, 0, 1, takes_tree=True)
        return Duration.of(curriculum, load_profile(QUICK[3]), base, times).phases

    assert tokens_trained("last_replies=1") > tokens_trained()
