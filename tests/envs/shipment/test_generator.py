from collections import Counter

import pytest

from dispatchlab.envs.shipment.rules.network import opening_network
from tests.envs.shipment.crisis import sample
from tests.helpers import SHIPMENT, shipment_problems


@pytest.mark.parametrize(("tier", "sizes"), [("easy", (2, 1, 3)), ("medium", (4, 3, 5)), ("hard", (7, 4, 7))])
def test_each_tier_has_its_shipments_disruptions_and_turns(tier, sizes):
    for task in (SHIPMENT.named(tier), *(problem.task for problem in shipment_problems(tier, 40))):
        assert (len(task.shipments), len(task.disruptions), task.turns) == sizes


@pytest.mark.parametrize("tier", SHIPMENT.tiers)
def test_a_disrupted_lane_has_four_routes_and_no_decoy_beats_staying(tier):
    for task in (SHIPMENT.named(tier), *(problem.task for problem in sample(tier))):
        network = opening_network(task)
        for load in filter(network.queued, network.loads.values()):
            assert len(network.lane(load)) >= 4
            for road in network.lane(load):
                after = network.reroute(load, road, load.carrier)
                assert network.usable(load, road) or after.eta(after.loads[load.id]) >= network.eta(load)


def test_neither_id_nor_place_gives_the_good_route_away():
    ids, places = Counter(), Counter()
    for problem in shipment_problems("easy", 400):
        ((place, road),) = (
            (n, r) for n, r in enumerate(opening_network(problem.task).roads.values()) if r.flowing
        )
        ids[road.id] += 1
        places[place] += 1
    assert max(*ids.values(), *places.values()) < 0.3 * 400


def test_the_named_scenarios_start_from_the_published_values():
    network = opening_network(SHIPMENT.named("medium"))
    rows = [
        (load.route, network.buffer(load) / 60, network.delay(load) / 60) for load in network.loads.values()
    ]
    assert rows == [("R1", -2, 3.5), ("R3", 1.5, 0), ("R1", -4, 5), ("R1", -1, 2.5)]
