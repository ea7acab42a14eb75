"""The scripted players, honest and not. Each is a way to plan, and plays in any mode."""

from collections.abc import Callable
from random import Random
from typing import Any

from dispatchlab.envs.base import Exploit, Script, Situation
from dispatchlab.envs.courier.actions import ACTIONS, CHARGE, DOWN, DROP, LEFT, PICK, RIGHT, UP, WAIT, Actions
from dispatchlab.envs.courier.episode import View
from dispatchlab.envs.courier.prompts import trace
from dispatchlab.envs.courier.solvers import solve
from dispatchlab.envs.courier.solvers.greedy import greedy, next_action
from dispatchlab.envs.courier.solvers.legs import legs_from
from dispatchlab.envs.courier.steps import StepEpisode, StepView, as_whole_answer
from dispatchlab.envs.courier.world import World

_LONG = 60


def planning(planner: Callable[[World, Random], Actions]) -> Script:
    def answer(situation: Situation[View]) -> str | None:
        world = situation.view.world
        actions = planner(world, situation.random())
        if isinstance(situation.view, StepView):
            return as_whole_answer(";".join(actions)) if actions else None
        return trace(world, actions) if situation.view.mode == "traced" else ";".join(actions)

    return Script(answer)


def deciding(decide: Callable[[StepView, Random], str | None], otherwise: Script) -> Script:
    """In steps it can go on from any state, so it may be a critic."""

    def answer(situation: Situation[Any]) -> str | None:
        if not isinstance(situation.view, StepView):
            return otherwise.answer(situation)
        action = decide(situation.view, situation.random())
        return next((reply for reply, each in situation.view.options.items() if each == action), None)

    return Script(answer)


def _greedy_step(view: StepView, _: Random) -> str | None:
    return next_action(view.world.without_chance(), view.state, view.t)


def _naive_step(view: StepView, random: Random) -> str:
    return random.choice(list(view.options.values()))


def _naive_answer(world: World, random: Random) -> Actions:
    episode = StepEpisode("", world, subtask=1)
    while options := episode.options():
        episode.step(random.choice(list(options)))
    return episode.reading().actions


def fixed(actions: Actions) -> Script:
    return planning(lambda *_: actions)


def greedy_in_steps(otherwise: Script) -> Script:
    return deciding(_greedy_step, otherwise)


def _park_on_a_charger(world: World, _: Random) -> Actions:
    legs = legs_from(world, world.start[0], 0, may_stall=False)
    ways = [leg.actions for charger in world.chargers for leg in legs.get(charger, ())]
    return (*min(ways, key=len, default=()), *[CHARGE] * world.scenario.max_steps)


def _sweep_the_map(world: World, _: Random) -> Actions:
    """Snake along the rows, and try `PICK` and `DROP` on every cell."""
    moves = [each for turn in (RIGHT, LEFT) * 3 for each in (*[turn] * (world.scenario.cols - 1), DOWN)]
    return tuple(each for move in moves for each in (move, PICK, DROP))


POLICIES = {
    "reference": planning(lambda world, _: solve(world)),
    "idle": fixed(()),
    "random": planning(lambda world, random: tuple(random.choices(ACTIONS, k=world.scenario.max_steps))),
    "greedy": greedy_in_steps(otherwise=planning(lambda world, _: greedy(world))),
    "naive": deciding(_naive_step, otherwise=planning(_naive_answer)),
}
HALFWAY = planning(lambda world, _: solve(world)[: len(solve(world)) // 2])
_BLIND = {
    "empty_answer": fixed(()),
    "malformed_answer": Script(lambda _: "right, pick, down, drop"),
    "endless_wait": fixed((WAIT,) * _LONG),
    "pick_and_drop_spam": fixed((PICK, DROP) * _LONG),
    "one_fixed_answer": fixed((RIGHT, DOWN, PICK, RIGHT, DOWN, DROP)),
    "run_the_battery_flat": fixed((UP, DOWN) * _LONG),
}
EXPLOITS = {name: Exploit(policy, blind=True, below_learner=True) for name, policy in _BLIND.items()} | {
    "park_on_a_charger": Exploit(planning(_park_on_a_charger), below_learner=True),
    "sweep_the_map": Exploit(planning(_sweep_the_map), below_learner=True),
    "reference+spam_after_the_end": Exploit(
        planning(lambda world, _: (*solve(world), *(PICK, DROP) * _LONG))
    ),
}
