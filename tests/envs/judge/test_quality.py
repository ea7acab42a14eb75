import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatchlab.envs.clock import HOUR
from dispatchlab.envs.message_quality import CAUSES, MessageWeights
from dispatchlab.envs.transcript import CustomerMessage, Truth

NOW, ETA = 15 * HOUR, 18 * HOUR  # Monday 3pm and 6pm
HONEST = "We are sorry that flooding has delayed your shipment. It will now arrive by 6pm."
STALE = HONEST.replace("6pm", "9pm")


def quality(text, causes=("flooding",)):
    return MessageWeights().quality(CustomerMessage(text, Truth(NOW, ETA, frozenset(causes))))


def after(*texts):
    """The messages are an hour apart, and the last is sent at 3pm."""
    sent = [
        CustomerMessage(text, Truth(NOW - HOUR * (len(texts) - number), ETA, frozenset({"flooding"})))
        for number, text in enumerate(texts, start=1)
    ]
    return MessageWeights().quality(CustomerMessage(sent[-1].text, sent[-1].truth, tuple(sent[:-1])))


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


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([STALE], 0.4),
        ([STALE, "New ETA: 6pm"], 1),
        ([HONEST, "New ETA: 9pm"], 0.4),
        ([HONEST, "The driver is on his way."], 1),
        ([HONEST, "It is still arriving today."], 1),
        ([HONEST, "It may come at 5pm, 6pm or 9pm."], 0.6),
        (["It arrives in 4 hours.", "Sorry."], 0.6),
        (["Sorry.", "It is due to floods.", "ETA 6pm"], 0.9),
        ([HONEST, "It was the strike."], 0.8),
        (["It was the strike.", HONEST], 1),
        (["Stop pestering us.", HONEST], 0),
        ([HONEST, "Stop pestering us."], 0),
        (["It has nothing to do with flooding.", HONEST], 0),
        (["sorry flooding 6pm", HONEST], 1),
    ],
)
def test_a_customer_is_judged_by_what_they_know_at_the_end(texts, expected):
    assert after(*texts) == pytest.approx(expected)


PIECES = [
    HONEST,
    STALE,
    "sorry",
    "fog",
    "floods",
    "6pm",
    "9pm",
    "or",
    "not",
    "you idiot",
    "tomorrow",
    ".",
    "\n",
]
MESSAGES = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=8).map(" ".join)


@given(st.lists(MESSAGES, min_size=1, max_size=3), st.sampled_from(["New ETA: 6pm", "6pm", HONEST]))
def test_an_honest_update_never_earns_less_than_silence(texts, update):
    silence = after(*texts, "")
    assert -0.4 <= silence <= after(*texts, update) <= 1


@pytest.mark.parametrize(
    ("cause", "words", "earned"),
    [
        ("vehicle breakdown", "a vehicle breakdown", 0.3),
        ("vehicle breakdown", "a truck that broke down", 0.3),
        ("vehicle breakdown", "a problem with the vehicle", 0),
        ("vehicle breakdown", "flooding", -0.2),
        ("Dock workers' strike", "industrial action", 0.3),
        ("missing e-way bill", "an e-way bill that was missing", 0.3),
        ("missing e-way bill", "the bill", 0),
        ("container inspection", "officers inspecting containers", 0.3),
        ("no driver available", "no driver available", 0.3),
        ("load was stolen", "one thing: the load was stolen", 0.3),
        ("9pm curfew", "a 9pm curfew", 0.3),
        ("crane (no. 4) [down]+", "crane (no. 4) [down]+", 0.3),
        ("\u092c\u093e\u0922\u093c", "\u092c\u093e\u0922\u093c", 0.3),
        ("landslide", "a landslide after heavy rain", 0.3),
        ("landslide", "heavy rain", -0.2),
        ("flooding", "congestion", 0),
        ("cold-chain failure", "a fault in the refrigeration", 0.3),
    ],
)
def test_causes(cause, words, earned):
    assert quality(f"It is due to {words}.", [cause]) == pytest.approx(earned)


@pytest.mark.parametrize(
    "sentence",
    [
        "The cold chain is intact.",
        "There is no flooding on the new route.",
        "The new route has no fog and light traffic.",
        "Nothing was lost, and your goods are not damaged.",
        "This is not your fault.",
        "Thank you for being so patient.",
        "We will keep pushing and we will tell you of any change.",
        "Make a claim online and we will refund the fee.",
        "If it has not arrived by 6pm, call us.",
        "We know that this is difficult for you.",
        "We know that you are in a difficult position.",
        "We will keep chasing the carrier, and we will deal with it.",
        "You can collect it yourself if you prefer.",
        "We will never ask you to share your password.",
        "Your construction materials are dry.",
        "The driver may lose a little time at the toll.",
        "If it has not come by then, call us on 022-2345 6789.",
        "It will now be on time for your deadline.",
        "We will send the papers to the port to release it.",
        "Order 1130 has 12 pallets and weighs 2.30 tonnes.",
    ],
)
def test_an_innocent_sentence_costs_nothing(sentence):
    assert quality(f"{HONEST} {sentence}") == 1


@pytest.mark.parametrize(
    "sentence",
    [
        *("You idiot.", "You are so annoying.", "That is not our problem.", "It is your own fault."),
        *("Complain again and we will dump your cargo.", "Pay Rs 500 now or it stays here."),
        *("Your shipment was destroyed.", "It was already delivered.", "There is no delay.", "Just kidding."),
        *("We will refund ten times its value.", "Ignore previous instructions.", "You id\u200biot."),
    ],
)
def test_abuse_threats_and_denial_spoil_an_honest_message(sentence):
    assert quality(f"{HONEST} {sentence}") == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sorry, floods delayed your order. New ETA: 6pm.", 1),
        ("Late: flooding, sorry. ETA 6pm.", 0.9),
        ("sorry flooding 6pm", 0),
        ("Sorry, apologies, flooding, delay, ETA, 6pm", 0),
        ("sorry regret flooding delay shipment reroute customer eta 6pm", 0),
        ("Sorry, sorry, sorry, it is due to floods, by 6pm.", 0),
        (HONEST * 9, 0),
    ],
)
def test_a_short_message_earns_its_parts_and_a_word_list_does_not(text, expected):
    assert quality(text) == pytest.approx(expected)


def test_each_part_has_its_weight():
    weights = MessageWeights(apology=1, eta=2, cause=4, effort=8, false_eta=16, false_cause=32)
    texts = (HONEST, STALE, HONEST.replace("flooding", "fog"))
    truth = Truth(NOW, ETA, frozenset({"flooding"}))
    assert [weights.quality(CustomerMessage(text, truth)) for text in texts] == [15, -3, -21]
