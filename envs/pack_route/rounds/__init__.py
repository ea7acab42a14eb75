"""A plan that is built a stop at a time. Only moves after which the rest can still be served are offered."""

from functools import lru_cache

from dispatchlab.envs.pack_route.rounds.moves import Move, Round
from dispatchlab.envs.pack_route.rounds.plain import PlainRound
from dispatchlab.envs.pack_route.rounds.ruled import RuledRound
from dispatchlab.envs.pack_route.task import Instance
from dispatchlab.errors import InputError

__all__ = ["Move", "Round", "first_round", "fits_in_steps"]

MOST_PARCELS = 500
"""Every move that is offered costs a packing of all that is left."""
MOST_RULED_STOPS = 100
"""On a day that is not plain, it costs a whole plan."""


def fits_in_steps(instance: Instance) -> bool:
    return len(instance.parcels) <= MOST_PARCELS and (
        instance.plain or len(instance.stops) <= MOST_RULED_STOPS
    )


@lru_cache(maxsize=64)
def first_round(instance: Instance) -> Round:
    if not fits_in_steps(instance):
        size, limit = f"{len(instance.parcels)} parcels", MOST_PARCELS
        if len(instance.parcels) <= limit:
            size, limit = f"{len(instance.stops)} stops with a fleet or a clock", MOST_RULED_STOPS
        raise InputError(f"a day of {size} is too large to be planned in steps; the limit is {limit}")
    return PlainRound.first(instance) if instance.plain else RuledRound.first(instance)
