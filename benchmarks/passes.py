"""Times a pass of each sampler on the tree, and finds how far its log-probs are from the model's own.

python benchmarks/passes.py MODEL
"""

import json
import sys

import torch
from workloads import now

from dispatchlab.lm.loading import PretrainedModel
from dispatchlab.lm.lora import with_new_adapter
from dispatchlab.lm.samplers.base import Request, decoding
from dispatchlab.lm.tree.attention import takes_tree
from dispatchlab.lm.tree.drafting import Drafter
from dispatchlab.lm.tree.sampler import CompiledSampler, FixedSampler, TreeSampler
from dispatchlab.train.backends.startup import require_training_stack

SAMPLERS = {"tree": TreeSampler, "fixed": FixedSampler, "compiled": CompiledSampler}
PROMPT, REPLY_TOKENS, GROUP = tuple(range(3, 103)), 64, 8


def measure(name: str) -> dict[str, tuple[float, float]]:
    """By sampler, the milliseconds of a pass and the mean error of a log-prob."""
    lora = {"target_modules": "all-linear", "init_lora_weights": False}
    model = with_new_adapter(PretrainedModel.open(name).load("auto"), lora, seed=0)
    takes_tree(model, sys.exit)
    passes: list[None] = []
    model.get_input_embeddings().register_forward_hook(lambda *_: passes.append(None))
    requests, found = [Request(slot, PROMPT, REPLY_TOKENS, str(slot)) for slot in range(GROUP)], {}
    for kind, sampler in SAMPLERS.items():
        for _ in range(2):  # the first compiles
            passes.clear()
            began = now()
            samples = sampler(model, frozenset(), 1.0, Drafter()).sample(requests)
            milliseconds = 1000 * (now() - began) / len(passes)
        ids_BT = torch.tensor([[*PROMPT, *each.ids] for each in samples], device=model.device)
        with decoding(model):
            own_BCV = model(ids_BT[:, :-1], logits_to_keep=REPLY_TOKENS).logits.float().log_softmax(dim=-1)
        own_BC = own_BCV.gather(-1, ids_BT[:, -REPLY_TOKENS:, None])[..., 0].cpu()
        found[kind] = (
            milliseconds,
            (own_BC - torch.tensor([each.logprobs for each in samples])).abs().mean().item(),
        )
    return found


if __name__ == "__main__":
    require_training_stack()
    print(json.dumps(measure(sys.argv[1])))
