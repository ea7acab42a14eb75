"""The picture of an episode can be read."""

from itertools import combinations

import pytest

from dispatchlab.drawing import render
from dispatchlab.envs import Problem, play
from dispatchlab.envs.shipment.dispatch.reading import read_day
from tests.envs.shipment.tables import NOW, ROUTES, SHIPMENTS, busy_day
from tests.helpers import SHIPMENT


def overlaps(task, policy):
    (transcript,) = play([Problem(SHIPMENT, task, "turns")], SHIPMENT.policies[policy])
    boxes = []

    def paint(figure):
        SHIPMENT.draw(figure, task=task, replies=transcript.replies, mode="turns")
        figure.draw_without_rendering()
        boxes.extend((text.get_text(), text.get_window_extent().frozen()) for text in figure.axes[0].texts)

    render(paint)
    assert boxes
    return [(one, other) for (one, a), (other, b) in combinations(boxes, 2) if a.overlaps(b)]


@pytest.mark.parametrize("policy", ["idle", "reference"])
def test_no_label_covers_another(policy, tmp_path):
    days = [(SHIPMENTS, ROUTES), busy_day(tmp_path, lanes=2, shipments=12, room=3)]
    tasks = [read_day(*tables, NOW).tasks("today")[0] for tables in days]
    for task in (*tasks, SHIPMENT.task("easy", "val", 1), SHIPMENT.task("hard", "val", 0)):
        assert overlaps(task, policy) == []
