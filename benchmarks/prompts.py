"""How often a model that was never trained here writes a well-formed first reply, under each prompt."""

import argparse
from dataclasses import replace

from dispatchlab.envs import Problem, Prompt, get_environment
from dispatchlab.envs.loop import Conversation
from dispatchlab.lm.calibration import TokenBudget, calibrate
from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.policy import model_policy
from dispatchlab.lm.tree.attention import takes_tree

TEMPERATURE = 0.7


def first_replies(problem, policy, samples):
    conversations = [Conversation(problem) for _ in range(samples)]
    replies = policy.reply([each.situation(slot) for slot, each in enumerate(conversations)])
    for conversation, reply in zip(conversations, replies, strict=True):
        conversation.advance(reply)
    return [conversation.finish() for conversation in conversations]


def is_well_formed(transcript):
    (actions,) = transcript.actions
    return bool(actions) and all(each.action is not None for each in actions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--samples", type=int, default=6)
    parser.add_argument("--reply-tokens", type=int, default=64)
    parser.add_argument("--show", action="store_true", help="Print each reply.")
    arguments = parser.parse_args()
    base = PretrainedModel.open(arguments.model)
    model = base.load("fp32")
    sampler = "tree" if takes_tree(model, print) else "flat"
    seeds = list(map(str, range(arguments.samples)))
    budget = TokenBudget(arguments.reply_tokens, base.context)
    print("environment  prompt  tokens  well formed")
    for name in ("shipment", "pack_route", "courier"):
        environment = get_environment(name)
        task = environment.task(environment.tiers[0], "val", 0)
        for style in ("terse", "full"):
            problem = Problem(environment, task, environment.modes[0], Prompt(style=style))
            tokens = len(base.chat.before_reply([], Conversation(problem).messages))
            calibration = replace(calibrate([problem], base), budget=budget)
            policy = model_policy(model, base.chat, calibration, sampler, TEMPERATURE, seeds)
            transcripts = first_replies(problem, policy, arguments.samples)
            count = sum(map(is_well_formed, transcripts))
            print(f"{name:12} {style:7} {tokens:6}  {count} of {arguments.samples}", flush=True)
            for transcript in transcripts if arguments.show else ():
                print(f"    {transcript.replies[0]!r}")


if __name__ == "__main__":
    main()
