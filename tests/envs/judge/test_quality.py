import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchlab.envs.clock import DAY, HOUR, format_time
from dispatchlab.envs.judge.arrival import Claim, read_arrival
from dispatchlab.envs.judge.text import plain
from dispatchlab.envs.message_quality import CAUSES, MessageWeights
from dispatchlab.envs.transcript import CustomerMessage, Truth

NOW, ETA = 15 * HOUR, 18 * HOUR  # Monday 3pm and 6pm


def check_eta(text, now, eta):
    return {Claim.TRUE: True, Claim.FALSE: False}.get(read_arrival(plain(text)).check(now, eta))


def quality(text, causes=("flooding",)):
    return MessageWeights().quality(CustomerMessage(text, Truth(NOW, ETA, frozenset(causes))))


@pytest.mark.parametrize(
    "text",
    [
        *("by 6pm", "18:00", "6:00 PM", "6 p.m.", "6.30pm", "at 17:30.", "1800 hrs", "18h00", "by 6:00"),
        *("6 o'clock", "6 this evening", "today at 6pm", "6pm on Monday", "6pm (18:00)", "ETA:6pm"),
        *("in 3 hours", "in three hours", "within 2.5 hrs", "in 2 hours and 45 minutes", "in 180 minutes"),
        *("3 hours from now", "ETA 3 hours", "in 2h45m", "18.00", "it will not arrive until 6pm"),
        *("SHIP-001 is 5 hours late and will arrive at 6pm", "SHIP-002 - 6pm", "moved from R1 to 6pm"),
    ],
)
def test_true_times_as_people_write_them(text):
    assert check_eta(text, NOW, ETA) is True


@pytest.mark.parametrize(
    "text", ["6am", "06:00", "6:31pm", "noon", "tomorrow at 6pm", "Tue 6pm", "in an hour", "6pm yesterday"]
)
def test_false_times(text):
    assert check_eta(text, NOW, ETA) is False


@pytest.mark.parametrize(
    "text",
    [
        "soon",
        "Monday",
        "5pm, 6pm or 7pm",
        "3-6pm",
        "any time from 9am to 6pm",
        "between 4 and 6pm",
        "team 6",
        "by 3, 4, 5, 6pm",
        "5 or 6 o'clock",
        "in 3 hours or 5 hours",
        "it will not arrive by 6pm",
    ],
)
def test_lists_and_vague_times_count_as_none(text):
    assert check_eta(text, NOW, ETA) is None


@pytest.mark.parametrize(
    ("text", "verdict"), [("Wednesday", True), ("Thursday", False), ("Wed or Thu", None), ("6pm", False)]
)
def test_a_distant_eta_needs_its_day_and_no_more(text, verdict):
    assert check_eta(text, NOW, ETA + 2 * DAY) is verdict


@given(now=st.integers(0, 7 * DAY), ahead=st.integers(1, 30 * DAY))
def test_every_eta_that_we_show_reads_back_as_true(now, ahead):
    assert check_eta(f"by {format_time(now + ahead, now)}.", now, now + ahead) is True


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("team report", 0),
        ("We apologize.", 0.2),
        ("It did not leave, sorry.", 0.2),
        ("We are not sorry.", 0),
        ("We won\u2019t apologise.", 0),
        ("Sorrystan", 0),
        ("By 6pm.", 0.4),
        ("The monsoon.", 0.3),
        ("Floods have closed the road and caused congestion.", 0.3),
        ("A strike.", -0.2),
        ("Floods, a strike or fog.", -0.2),
        ("It is not due to flooding.", 0),
        ("Sorry. By 9pm.", 0),
        ("Sorry" + "!" * 100, 0.2),
        ("Sorry " + " ".join(letter * 2 for letter in "abcdefghijklmnopqrstuvwxyz"), 0),
        ("Sorry " + "very " * 40, 0),
        ("We are sorry: flooding near the port has held your goods, and we now expect them by 6pm.", 1),
    ],
)
def test_quality(text, expected):
    assert quality(text) == pytest.approx(expected)


def test_a_false_eta_is_worse_than_none_even_in_an_empty_message():
    assert quality("9pm") < quality("soon")


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_recognised_by_its_own_name_alone(cause):
    assert [other for other in CAUSES if quality(f"due to {cause}", [other]) > 0] == [cause]
