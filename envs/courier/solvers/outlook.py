"""A quick guess at what is still to be gained from a state, to rank unfinished answers by."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dispatchlab.envs.courier.world import EMPTY_HANDS, ENERGY_A_CHARGE, UNREACHABLE, World

Floats = NDArray[np.float64]


class Outlook:
    """It supposes that the parcels go in a fixed order, and that each hazard on the way costs a toll."""

    def __init__(self, world: World, order: Sequence[int], tolls: Sequence[float]) -> None:
        self._world, self._order = world, order
        # The first layer has no toll, and so counts moves.
        self._to_source_PKC, self._to_destination_PKC = (
            np.array([[world.distances(goal, toll) for toll in (0, *tolls)] for goal in goals])
            for goals in (world.sources, world.destinations)
        )
        nowhere: list[float] = [UNREACHABLE] * len(world.cells)
        self._to_charger_C = np.min([nowhere, *map(world.distances, world.chargers)], axis=0)
        self._destinations_P = np.array(world.destinations)
        self._rewards_P = np.array([each.reward for each in world.parcels])
        self._deadlines_P = np.array([each.deadline - world.rules.first_step for each in world.parcels])

    def __call__(self, states_S4: NDArray[np.int64], t: int) -> Floats:
        """A column for each toll."""
        world, rules = self._world, self._world.rules
        cell_S, energy_S, held_S, waiting_S = states_S4.T
        charger_S = self._to_charger_C[cell_S]
        range_S = np.where(charger_S < energy_S, UNREACHABLE, energy_S)
        errands = [(held_S, held_S != EMPTY_HANDS, False)]
        errands += [(np.full_like(held_S, each), waiting_S >> each & 1 == 1, True) for each in self._order]
        effort_SK = np.zeros((len(cell_S), self._to_source_PKC.shape[1]))
        value_S, now_S, lost_S = np.zeros(len(cell_S)), np.full(len(cell_S), float(t)), cell_S < 0
        for parcel_S, due_S, fetch in errands:
            leg_SK = self._to_destination_PKC[parcel_S, :, cell_S]
            if fetch:
                carry_K = self._to_destination_PKC[parcel_S[0], :, world.sources[parcel_S[0]]]
                leg_SK = self._to_source_PKC[parcel_S, :, cell_S] + carry_K
            drop_S = now_S + leg_SK[:, 0] + fetch
            done_S = due_S & (drop_S < world.scenario.max_steps) & (effort_SK[:, 0] + leg_SK[:, 0] < range_S)
            late_S = np.maximum(0, drop_S - self._deadlines_P[parcel_S])
            payout_S = self._rewards_P[parcel_S] * np.maximum(0, 1 - rules.late_decay * late_S)
            value_S += np.where(done_S, payout_S, -rules.undelivered_cost * due_S)
            effort_SK += leg_SK * done_S[:, None]
            now_S = np.where(done_S, drop_S + 1, now_S)
            cell_S = np.where(done_S, self._destinations_P[parcel_S], cell_S)
            lost_S |= due_S & ~done_S
        spare_S = energy_S - effort_SK[:, 0]
        value_S -= np.where(spare_S > 0, 0, charger_S + 2 * (1 - spare_S) / ENERGY_A_CHARGE)
        padding_S = np.maximum(0, np.minimum(spare_S, world.scenario.max_steps - now_S))
        value_S += np.where(lost_S, -padding_S, rules.energy_bonus * np.maximum(0, spare_S))
        return np.asarray(value_S[:, None] - effort_SK[:, 1:])
