"""A crisis in a company's names, shown to a model in the names of the generated tasks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from dispatchlab.envs.aliases import Aliases, unlike
from dispatchlab.envs.replies import to_json
from dispatchlab.envs.shipment.actions import (
    Action,
    Communicate,
    Escalate,
    Malformed,
    Reply,
    Reroute,
    SetPriority,
    parse_reply,
)
from dispatchlab.envs.shipment.episode import ShipmentEpisode
from dispatchlab.envs.shipment.full_prompt import full_rules
from dispatchlab.envs.shipment.generators.draws import CARRIERS
from dispatchlab.envs.shipment.rules.chains import JOINT
from dispatchlab.envs.shipment.rules.visibility import View
from dispatchlab.envs.shipment.task import ShipmentTask
from dispatchlab.envs.transcript import Message

_SHIPMENT_STYLE, _ROUTE_STYLE = r"SHIP-([0-9]{3})", r"R([1-9][0-9]{0,2})"
_NUMBERS = range(1, 1000)
_NAME = re.compile(r"\bSHIP-[0-9]{3}\b|\w+")


def start_episode(task: ShipmentTask, one_shot: bool) -> ShipmentEpisode:
    if any(_foreign_names(task)):
        return AliasedEpisode(task, one_shot)
    return ShipmentEpisode(task, one_shot)


def _foreign_names(task: ShipmentTask) -> tuple[list[str], list[str], list[str]]:
    """Of shipments, routes and carriers. A prompt names carriers only where one has stopped work."""
    carriers = task.carriers if any(each.carrier for each in task.disruptions) else ()
    return (
        unlike(_SHIPMENT_STYLE, [shipment.id for shipment in task.shipments]),
        unlike(_ROUTE_STYLE, [route.id for route in task.routes]),
        [carrier for carrier in carriers if carrier not in CARRIERS],
    )


@dataclass(frozen=True)
class _Renaming:
    """From one set of names to the other."""

    shipment: Callable[[str], str]
    leg: Callable[[str], str]
    carrier: Callable[[str], str]
    has_legs: bool
    in_sentences: Mapping[str, str]

    def route(self, name: str) -> str:
        return JOINT.join(map(self.leg, name.split(JOINT))) if self.has_legs else self.leg(name)

    def task(self, task: ShipmentTask) -> ShipmentTask:
        shipments = [
            each.model_copy(
                update={
                    "id": self.shipment(each.id),
                    "route": self.route(each.route),
                    "carrier": self.carrier(each.carrier),
                }
            )
            for each in task.shipments
        ]
        disruptions = [
            each.model_copy(
                update={
                    "routes": tuple(map(self.leg, each.routes)),
                    "carrier": each.carrier and self.carrier(each.carrier),
                    "shipments": tuple(map(self.shipment, each.shipments)),
                }
            )
            for each in task.disruptions
        ]
        return task.model_copy(
            update={
                "carriers": tuple(map(self.carrier, task.carriers)),
                "routes": tuple(each.model_copy(update={"id": self.leg(each.id)}) for each in task.routes),
                "shipments": tuple(shipments),
                "disruptions": tuple(disruptions),
            }
        )

    def reply(self, reply: Reply) -> Reply:
        return replace(reply, actions=tuple(map(self._action, reply.actions)))

    def _action(self, action: Action | Malformed) -> Action | Malformed:
        if isinstance(action, SetPriority):
            return action.model_copy(update={"priority_ids": tuple(map(self.shipment, action.priority_ids))})
        if not isinstance(action, Reroute | Communicate | Escalate):
            return action
        changes = {"shipment_id": self.shipment(action.shipment_id)}
        if isinstance(action, Communicate):
            changes["message"] = self._sentence(action.message)
        elif action.reason:
            changes["reason"] = self._sentence(action.reason)
        if isinstance(action, Reroute):
            changes["new_route"] = self.route(action.new_route)
            if action.new_carrier:
                changes["new_carrier"] = self.carrier(action.new_carrier)
        return action.model_copy(update=changes)

    def _sentence(self, text: str) -> str:
        return _NAME.sub(lambda name: self.in_sentences.get(name[0], name[0]), text)


class AliasedEpisode(ShipmentEpisode):
    """It plays the task itself. A twin with the aliases keeps step, and gives all that is shown."""

    def __init__(self, task: ShipmentTask, one_shot: bool) -> None:
        super().__init__(task, one_shot)
        # Any word of the task is taken, so that a message may name the carrier "Delta Freight" unharmed.
        is_taken = set(_NAME.findall(task.model_dump_json(exclude={"id"}))).__contains__
        foreign_shipments, foreign_routes, foreign_carriers = _foreign_names(task)
        shipments = Aliases(foreign_shipments, (f"SHIP-{number:03}" for number in _NUMBERS), is_taken)
        routes = Aliases(foreign_routes, (f"R{number}" for number in _NUMBERS), is_taken)
        carriers = Aliases(foreign_carriers, CARRIERS, is_taken)
        self._own_names = shipments.own_names | routes.own_names | carriers.own_names
        self._to_own = _Renaming(shipments.own, routes.own, carriers.own, task.has_legs, self._own_names)
        self._to_shown = _Renaming(shipments.shown, routes.shown, carriers.shown, task.has_legs, {})
        self._twin = ShipmentEpisode(self._to_shown.task(task), one_shot)

    def opening(self) -> list[Message]:
        return self._twin.opening()

    def full_opening(self) -> list[Message]:
        rules = full_rules(self._simulation.task, self._one_shot, self._action_cap, self._own_names)
        return [Message(role="system", content=rules), *self.opening()[1:]]

    def view(self) -> View:
        return self._twin.view()

    def step(self, reply: str) -> str | None:
        own = self._to_own.reply(parse_reply(reply))
        self.carry_out(own)
        return self._twin.carry_out(self._to_shown.reply(own))

    def aliases(self) -> dict[str, str]:
        return dict(self._own_names)

    def in_own_names(self, reply: str) -> str:
        written = parse_reply(reply)
        own = self._to_own.reply(written)
        if own == written:
            return reply
        # What was malformed stays so, since it uses up an action of the turn.
        return to_json(
            [
                None if isinstance(each, Malformed) else each.model_dump(exclude_none=True)
                for each in own.actions
            ]
        )
