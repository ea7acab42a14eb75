"""What `grade` and `eval` say of the episodes that lost points."""

from collections import Counter

from dispatchlab.evaluation import Evaluation
from dispatchlab.terminal import printable

_WORST_SHOWN = 3
ONLY_THE_WORST = f"Those are each policy's worst {_WORST_SHOWN}, and --json has the reasons of every episode."


def print_lost_points(evaluation: Evaluation, policy: str | None = None) -> bool:
    """Print how often each reason came up, and the worst episodes. `policy` tells several apart.

    Returns whether any episode that lost points was left out.
    """
    worst_first = sorted(evaluation.transcripts, key=lambda each: each.facts.outcome.score)
    lost = [(each, reasons) for each in worst_first if (reasons := evaluation.reasons(each))]
    if not lost:
        return False
    count = f"{len(lost)} of {len(worst_first)} episodes lost points."
    lines = ["", f"{policy}: {count}" if policy else count]
    if len(lost) > _WORST_SHOWN:
        kinds = Counter(reason.kind for _, reasons in lost for reason in reasons)
        lines += [f"  {episodes:>4}  {kind}" for kind, episodes in kinds.most_common()]
    if len(lost) > _WORST_SHOWN and not policy:
        lines.append(f"These are the worst {_WORST_SHOWN}, and --json has the reasons of every episode.")
    for transcript, reasons in lost[:_WORST_SHOWN]:
        lines.append(f"  {transcript.task_id} scored {transcript.facts.outcome.score:.3f}:")
        lines += [f"    {reason.text}" for reason in reasons]
    print(printable("\n".join(lines if policy else [*lines, ""])))
    return len(lost) > _WORST_SHOWN
