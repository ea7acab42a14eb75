"""Shipment tasks from a company's tables, for the `tasks` command."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dispatchlab.cli.output import note
from dispatchlab.envs import Environment, Task
from dispatchlab.errors import InputError

if TYPE_CHECKING:  # the solvers are imported only once a crisis is read, so that other commands start sooner
    from dispatchlab.envs.shipment.dispatch.dates import DateOrder
    from dispatchlab.envs.shipment.dispatch.day import Day


@dataclass(frozen=True)
class CrisisFlags:
    shipments: Path | None
    routes: Path | None
    now: str | None
    date_order: "DateOrder | None"

    @property
    def given(self) -> bool:
        return any(value is not None for value in astuple(self))

    def check(self, env: str, named: bool) -> None:
        if env != "shipment":
            raise InputError("--shipments, --routes, --now and --date-order are for shipment alone")
        if named:
            raise InputError("choose one of --named and --shipments")

    def tasks(self, name: str, columns: Sequence[str]) -> list[Task]:
        """The day itself."""
        if self.now is None and self.shipments and self.routes:
            raise InputError("your own crisis needs --now; or give --tier, to generate crises on its network")
        return [*self._read(columns).tasks(name)]

    def network(self, columns: Sequence[str]) -> Environment[Any]:
        """An environment that generates crises on the tables' network."""
        from dispatchlab.envs.shipment.generators.own_network import OwnNetwork

        network = OwnNetwork(self._read(columns).task)
        if lanes := network.unused_lanes:
            note(f"These lanes offer no choice of route, so no crisis is drawn on them: {', '.join(lanes)}.")
        return network

    def _read(self, columns: Sequence[str]) -> "Day":
        from dispatchlab.envs.shipment.dispatch.reading import read_day

        if not (self.shipments and self.routes):
            raise InputError("your own crisis needs both --shipments and --routes")
        day = read_day(self.shipments, self.routes, self.now, columns, self.date_order)
        for text in day.notes:
            note(text)
        return day
