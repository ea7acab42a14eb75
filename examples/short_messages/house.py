"""A house rule: messages to customers should be short."""

from dispatchlab.envs import Transcript
from dispatchlab.envs.shipment import Communicate


def short(transcript: Transcript) -> float:
    """From 1 for no length to 0 at 160 characters. Silence earns 0, or it would be the best policy."""
    lengths = [
        len(each.action.message)
        for reply in transcript.actions
        for each in reply
        if isinstance(each.action, Communicate) and each.error is None
    ]
    return max(0.0, 1 - max(lengths) / 160) if lengths else 0.0
