"""The baseline: the nearest parcel by the shortest path. It heeds lights, but not chance and energy."""

from dispatchlab.envs.courier.actions import DROP, HEADINGS, PICK, WAIT, Actions
from dispatchlab.envs.courier.world import EMPTY_HANDS, UNREACHABLE, State, World


def greedy(world: World) -> Actions:
    calm, state = world.without_chance(), world.start
    actions: list[str] = []
    while not calm.is_over(state, len(actions)) and (action := next_action(calm, state, len(actions))):
        ((state, _),) = calm.step(state, action, len(actions)).outcomes
        actions.append(action)
    return tuple(actions)


def next_action(world: World, state: State, t: int) -> str | None:
    cell, _, held, waiting = state
    if held == EMPTY_HANDS:
        goals = [
            source
            for parcel, source in enumerate(world.sources)
            if waiting >> parcel & 1 and world.distances(world.destinations[parcel])[source] < UNREACHABLE
        ]
    else:
        goals = [world.destinations[held]]
    distances = min(map(world.distances, goals), key=lambda each: each[cell], default=None)
    if distances is None or distances[cell] == UNREACHABLE:
        return None
    if distances[cell] == 0:
        return PICK if held == EMPTY_HANDS else DROP
    for action, heading in HEADINGS.items():
        there = world.beside(cell, heading, green=world.steps_to_green(t) == 0)
        if there is not None and distances[there] < distances[cell]:
            return action
    return WAIT
