"""The `play` command."""

from collections import Counter
from typing import Annotated, Any

from typer import Option

from dispatchlab.cli.options import Env, Mode, Named, RulesFile, Seed, open_environment
from dispatchlab.cli.task_sources import choose
from dispatchlab.envs import Policy, Problem, Prompt, Script, Situation, play
from dispatchlab.envs.base import PromptStyle
from dispatchlab.envs.loop import Conversation, has_menus
from dispatchlab.rewards import ALL_REWARDS
from dispatchlab.terminal import printable


def play_by_hand(
    env: Env,
    tier: Annotated[str | None, Option(help="By default the first.")] = None,
    tasks: Annotated[str | None, Option(help="Or play the first task of this file.")] = None,
    seed: Seed = 0,
    named: Named = False,
    mode: Mode = None,
    prompt: Annotated[PromptStyle, Option(help="The terse one is what a small model trains on.")] = "full",
    rules: RulesFile = None,
) -> None:
    """Play one task in the terminal, as a model would, and see each reward."""
    environment = open_environment(env, rules)
    mode, tier = environment.resolve_mode(mode), tier or (None if tasks else "all")
    task = choose(environment, tier, tasks, "val", 1, seed, named)[0][1]
    print("Write each reply on one line. ? shows the reference's reply, and Ctrl-D plays the rest idle.")
    problem = Problem(environment, task, mode, Prompt(style=prompt))
    if aliases := Conversation(problem).aliases:
        legend = ", ".join(f"{alias} is {name}" for alias, name in aliases.items())
        print(printable(f"A reply may use either name: {legend}."))
    # A reference that answers with a whole plan can't go on from a decision.
    reference = environment.teacher(task) if has_menus(problem) else environment.policies.get("reference")
    (transcript,) = play([problem], Script(lambda now: _ask(now, reference)))
    outcome = transcript.facts.outcome
    lines = [f"\nscore {outcome.score:.3f}" + ("" if outcome.valid else f"  (invalid: {outcome.flaw})")]
    lines += [f"{name} {value:.3f}" for name, value in ALL_REWARDS(transcript).items()]
    lines += [f"penalty {fault} x {count}" for fault, count in Counter(transcript.facts.faults).items()]
    print(printable("\n".join(lines)))


def _ask(situation: Situation[Any], reference: Policy | None) -> str | None:
    for message in situation.messages[-1 if situation.replies_given else 0 :]:
        print(f"\n{printable(message['content'])}")
    try:
        while (reply := input("> ")).strip() == "?":
            hint = reference.reply([situation])[0] if reference else None
            print(printable(hint or "The reference has nothing to say."))
    except EOFError:
        return None
    return reply
