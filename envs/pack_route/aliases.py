"""A day's stops, parcels and vans, named as in the generated and the published tasks."""

from collections.abc import Callable
from copy import copy
from itertools import count

from dispatchlab.envs.aliases import Aliases, unlike
from dispatchlab.envs.pack_route.task import DEPOT, Instance, Plan

Rename = Callable[[str], str]


class DayAliases:
    def __init__(self, instance: Instance) -> None:
        parcel_ids = [parcel.id for parcel in instance.parcels]
        van_ids = [vehicle.id for vehicle in instance.fleet or ()]
        self._taken = {*instance.stops, *parcel_ids, *van_ids}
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
        self._vans = Aliases(
            unlike(r"V([0-9]{1,3})", van_ids), (f"V{number}" for number in count(1)), self._taken.__contains__
        )
        self._van_ids = set(van_ids)
        self.own_names = self._stops.own_names | self._parcels.own_names | self._vans.own_names
        self.instance = self._renamed(instance) if self.own_names else instance
        """As a model is shown it."""
        self.names = self._taken | self.own_names.keys()
        """All that a reply may use: the task's own, and the aliases."""

    def for_part(self, part: Instance) -> "DayAliases":
        """The same aliases, for a part of the day."""
        aliases = copy(self)
        aliases.instance = self._renamed(part)
        return aliases

    def shown_van(self, name: str) -> str:
        return self._vans.shown(name)

    def own_van(self, name: str) -> str:
        """A model may write V2 as v2 or as 2."""
        spellings = (self._vans.own(each) for each in (name, name.upper(), f"V{name}"))
        return next((each for each in spellings if each in self._van_ids), name)

    def shown_stop(self, name: str) -> str:
        return self._stops.shown(name)

    def own_stop(self, name: str) -> str:
        if name.upper() == DEPOT and name not in self._taken:
            return DEPOT
        return self._stops.own(name)

    def shown_plan(self, plan: Plan) -> Plan:
        return _rename(plan, self.shown_stop, self._parcels.shown, self.shown_van)

    def own_plan(self, plan: Plan) -> Plan:
        return _rename(plan, self.own_stop, self._parcels.own, self.own_van)

    def _renamed(self, instance: Instance) -> Instance:
        parcels = tuple(
            parcel.model_copy(
                update={"id": self._parcels.shown(parcel.id), "stop": self.shown_stop(parcel.stop)}
            )
            for parcel in instance.parcels
        )
        stops = tuple(map(self.shown_stop, instance.stops))
        fleet = instance.fleet and tuple(
            vehicle.model_copy(update={"id": self.shown_van(vehicle.id)}) for vehicle in instance.fleet
        )
        news = instance.news and instance.news.model_copy(
            update={
                "new_stops": tuple(map(self.shown_stop, instance.news.new_stops)),
                "van_out": instance.news.van_out and self.shown_van(instance.news.van_out),
            }
        )
        return instance.model_copy(update={"stops": stops, "parcels": parcels, "fleet": fleet, "news": news})


def _rename(plan: Plan, stop: Rename, parcel: Rename, vehicle: Rename) -> Plan:
    renamed = []
    for van in plan:
        names: dict[str, object] = {
            "route": tuple(map(stop, van.route)),
            "parcels": tuple(map(parcel, van.parcels or ())),
        }
        if van.vehicle_id is not None and vehicle(van.vehicle_id) != van.vehicle_id:
            names["van"] = vehicle(van.vehicle_id)
        renamed.append(van.model_copy(update=names))
    return tuple(renamed)
