"""A day's stops and parcels, named as in the generated and the published tasks."""

from collections.abc import Callable
from itertools import count

from dispatchlab.envs.aliases import Aliases, unlike
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Plan


class DayAliases:
    def __init__(self, instance: Instance) -> None:
        parcel_ids = [parcel.id for parcel in instance.parcels]
        self._taken = {*instance.stops, *parcel_ids}
        digits = 2 if len(parcel_ids) < 100 else 3
        self._stops = Aliases(
            unlike(r"S([0-9]{2,3})", instance.stops),
            (f"S{number:02}" for number in count(1)),
            self._taken.__contains__,
        )
        self._parcels = Aliases(
            unlike(r"P([0-9]{2,4})", parcel_ids),
            (f"P{number:0{digits}}" for number in count(1)),
            self._taken.__contains__,
        )
        self.own_names = self._stops.own_names | self._parcels.own_names
        self.instance = self._renamed(instance) if self.own_names else instance
        """As a model is shown it."""
        self.names = self._taken | self.own_names.keys()
        """All that a reply may use: the task's own, and the aliases."""

    def shown_stop(self, name: str) -> str:
        return self._stops.shown(name)

    def own_stop(self, name: str) -> str:
        if name.upper() == DEPOT and name not in self._taken:
            return DEPOT
        return self._stops.own(name)

    def shown_plan(self, plan: Plan) -> Plan:
        return _rename(plan, self.shown_stop, self._parcels.shown)

    def own_plan(self, plan: Plan) -> Plan:
        return _rename(plan, self.own_stop, self._parcels.own)

    def _renamed(self, instance: Instance) -> Instance:
        parcels = tuple(
            parcel.model_copy(
                update={"id": self._parcels.shown(parcel.id), "stop": self.shown_stop(parcel.stop)}
            )
            for parcel in instance.parcels
        )
        stops = tuple(map(self.shown_stop, instance.stops))
        return instance.model_copy(update={"stops": stops, "parcels": parcels})


def _rename(plan: Plan, stop: Callable[[str], str], parcel: Callable[[str], str]) -> Plan:
    return tuple(
        van.model_copy(
            update={"route": tuple(map(stop, van.route)), "parcels": tuple(map(parcel, van.parcels or ()))}
        )
        for van in plan
    )
