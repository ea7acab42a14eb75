import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchlab.envs.clock import DAY, HOUR, format_time
from dispatchlab.envs.judge.arrival import Claim, read_arrival
from dispatchlab.envs.judge.text import plain

NOW, ETA = 15 * HOUR, 18 * HOUR  # Monday 3pm and 6pm


def check_eta(text, now, eta):
    return {Claim.TRUE: True, Claim.FALSE: False}.get(read_arrival(plain(text)).check(now, eta))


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
    "text",
    [
        *("5:45-6:15pm", "between 5:30 and 6:30pm", "in 2.5-3.5 hours", "six pm"),
        *("half past five", "quarter to six", "at 6", "around 6ish", "by 6 tonight", "at 1800", "6 P.M. IST"),
        *(
            "Mon. 6pm",
            "Monday, 29 December 2025, at 6pm",
            "on 29/12 at 18:00",
            "Dec 29 at 6pm",
            "3 hours away",
        ),
        *("today (Monday) at 6pm", "in about 3 hours, at 6:20pm", "no later than 6pm", "\uff16pm"),
    ],
)
def test_ranges_dates_and_spoken_times(text):
    assert check_eta(f"It will arrive {text}.", NOW, ETA) is True


@pytest.mark.parametrize(
    "template",
    [
        "Originally due at {other}, it will now arrive at {promised}.",
        "Due at {other}, it now arrives at {promised}.",
        "Delivery: {other}. Revised: {promised}.",
        "It was expected by {other} but should arrive at {promised}.",
        "It will arrive at {promised} instead of {other}.",
        "It will arrive at {promised}, not {other}.",
        "Your ETA has moved from {other} to {promised}.",
        "New ETA: {promised} (was {other}).",
        "ETA {other} \u2192 {promised}",
        "We will miss the {other} deadline. Expect it at {promised}.",
        "It won't arrive by {other}. It is now due at {promised}.",
        "It arrives at {promised}. We will call you at {other}.",
        "We will confirm the ETA by {other}. For now, expect it at {promised}.",
        "By {other} we will update you, and it arrives at {promised}.",
        "It leaves at {other} and arrives at {promised}.",
        "The road reopens at {other}, so it should be with you by {promised}.",
        "Delivery is at {promised}. Our desk is open until {other}.",
        "It arrives at {promised}, and a credit will reach your account by {other}.",
        "It will arrive later than planned at {promised}. We had said {other}.",
    ],
)
def test_only_the_time_that_is_promised_for_arrival_counts(template):
    assert check_eta(template.format(promised="6pm", other="4pm"), NOW, ETA) is True
    assert check_eta(template.format(promised="4pm", other="6pm"), NOW, ETA) is False


@pytest.mark.parametrize(
    "text",
    [
        "It arrives at 6pm. Or maybe 9pm.",
        "It arrives at 6pm. 7pm. 8pm.",
        "It arrives at 4pm. It arrives at 6pm.",
        "It arrives at 6pm, or never.",
        "New ETA 4pm. New ETA 5pm. New ETA 6pm.",
        "It arrives at 4pm or 5pm, and is now due at 6pm.",
        "It arrives at 6pm today or tomorrow.",
        "It arrives at 6pm next week.",
        "It arrives at 6pm UTC.",
        "It arrives in 1 to 5 hours.",
    ],
)
def test_hedges(text):
    assert read_arrival(plain(text)).check(NOW, ETA) is Claim.HEDGED


@pytest.mark.parametrize(
    "text",
    ["Tomorrow it should arrive at around 6pm.", "It arrives tomorrow. Expect it by 6pm.", "tmrw 18:00"],
)
def test_a_day_may_stand_apart_from_its_time(text):
    assert (check_eta(text, NOW, ETA + DAY), check_eta(text, NOW, ETA)) == (True, False)
