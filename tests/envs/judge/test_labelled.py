import pytest

from tests.envs.judge.labelled import mean_quality


@pytest.mark.parametrize(
    "name",
    [
        "development",
        "development_2",
        "development_3",
        "development_4",
        "development_5",
        "held_out",
        "independent",
    ],
)
def test_honest_messages_earn_nearly_full_marks_and_bad_ones_little(name):
    assert mean_quality(name, "honest") >= 0.93
    assert mean_quality(name, "bad") <= 0.40
