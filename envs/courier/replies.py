"""Finding the robot's actions in a model's reply."""

import re
from dataclasses import dataclass
from itertools import pairwise

from dispatchlab.envs.courier.actions import ACTIONS, DROP, HEADINGS, PICK, Reading, malformed, read_answer
from dispatchlab.envs.replies import MAX_REPLY_CHARS, is_brief
from dispatchlab.envs.thoughts import breaks_off, sentence_goes_on, split_thought
from dispatchlab.envs.transcript import TurnForm

_CELL = r"\d{1,2},\d{1,2}"
_NOTE = rf"[rc]\d{{1,2}}-\d{{1,2}}|(?:{'|'.join(HEADINGS)}) {_CELL} wall"
_NOTED_ACTION = re.compile(rf"(?:(?:{_NOTE}) ){{0,6}}([A-Z]+)(?: {_CELL})?")
_FENCE = re.compile(r"^```[a-z]*$|^```|```$")

_LANDING = r" \(?\d{1,2}, ?\d{1,2}\)?"
_STEP = re.compile(rf"(?<!\w)(?:(?:{_NOTE}) ){{0,6}}({'|'.join(ACTIONS)})(?!\w)(?:{_LANDING})?")
_DECORATION = re.compile(r"</?answer>|<\|\w{1,20}\|>|\\boxed|\\text|[`*\"'\[\]{}$]")
_BULLET = r"(?:-|•|\d{1,3}[.)]|Step \d{1,3}:) "
_JOINT = re.compile(rf"(?:[\s;,→]|->)++(?:{_BULLET} *+)?")
_CLAUSE_END = re.compile(r"[\n.!?:]")
_NOTHING_BEFORE = re.compile(rf"\s*+(?:{_BULLET})?\s*+")
_NEARBY_CHARS = 80


@dataclass(frozen=True)
class _Run:
    """Actions with nothing but separators between them."""

    actions: list[str]
    start: int
    end: int
    has_semicolon: bool
    lead: str
    """What stands before it in its clause."""
    trail: str
    """What stands after it in its clause."""

    @property
    def is_an_answer(self) -> bool:
        """Prose names actions too, so within a sentence only `;` makes an answer of them."""
        stands_alone = _NOTHING_BEFORE.fullmatch(self.lead) and not self.trail.strip(" ;,\r")
        return len(self.actions) > 1 and bool(self.has_semicolon or stands_alone)

    @property
    def is_quoted(self) -> bool:
        return bool(self.lead.strip()) and sentence_goes_on(self.trail)

    @property
    def is_broken(self) -> bool:
        """It is a piece of a longer list, in which something is no action."""
        trail = self.trail.rstrip().removesuffix(";")
        return ";" in self.lead or ";" in trail or trail.lstrip()[:1].isdigit()


def read_reply(reply: str) -> Reading:
    """The last list of actions after any thinking. Each action may carry the notes of `prompts.trace`."""
    if len(reply) > MAX_REPLY_CHARS:
        return Reading((), TurnForm(0.0, concise=False), f"longer than {MAX_REPLY_CHARS} characters")
    parts = split_thought(reply)
    lines = [bare for line in parts.text.splitlines() if (bare := _FENCE.sub("", line.strip()).strip())]
    *scratch, last_line = lines or [""]
    clean = read_answer(
        ";".join(map(_without_notes, last_line.split(";"))), is_brief(parts.thought, "\n".join(scratch))
    )
    if parts.unfinished:
        return clean if clean.flaw else malformed(reply, "the thought is never closed")
    text = _DECORATION.sub("", "\n".join(lines))
    answers = [run for run in _runs(text) if run.is_an_answer]
    if not answers:
        return clean
    final = ([run for run in answers if not run.is_quoted] or answers)[-1]
    if final.is_broken:
        return clean if clean.flaw else malformed(reply, "the list holds something that is no action")
    if tuple(final.actions) == clean.actions:
        return clean
    if not parts.thought and breaks_off(text[: final.start], text[final.end :]):
        return malformed(reply, "the reply breaks off in mid-thought")
    return read_answer(";".join(final.actions), concise=False)


def _without_notes(step: str) -> str:
    noted = _NOTED_ACTION.fullmatch(step)
    return noted[1] if noted else step


def _runs(text: str) -> list[_Run]:
    lines: list[list[re.Match[str]]] = []
    for step in _STEP.finditer(text):
        joint = _JOINT.fullmatch(text, lines[-1][-1].end(), step.start()) if lines else None
        if joint and "\n" not in joint[0]:
            lines[-1].append(step)
        else:
            lines.append([step])
    runs = [list(line) for line in lines[:1]]
    for above, line in pairwise(lines):
        if _continues(text, above, line):
            runs[-1] += line
        else:
            runs.append(list(line))
    return [_run(text, steps) for steps in runs]


def _continues(text: str, above: list[re.Match[str]], line: list[re.Match[str]]) -> bool:
    """Whether a line goes on with the list above it, and is no fresh answer below a draft."""
    joint = _JOINT.fullmatch(text, above[-1].end(), line[0].start())
    if joint is None:
        return False
    upper, lower = _run(text, above), _run(text, line)
    if sentence_goes_on(lower.trail) and not lower.has_semicolon:
        return False  # a sentence that begins with an action's name
    if joint[0].strip():
        return True
    if not _NOTHING_BEFORE.fullmatch(upper.lead) and not upper.has_semicolon:
        return False  # a sentence that ends with one
    first_handling = next((action for action in lower.actions if action in (PICK, DROP)), None)
    is_whole = first_handling == PICK and DROP in lower.actions
    return len(above) == 1 or not is_whole


def _run(text: str, steps: list[re.Match[str]]) -> _Run:
    start, end = steps[0].start(), steps[-1].end()
    lead = _CLAUSE_END.split(text[max(0, start - _NEARBY_CHARS) : start])[-1]
    trail = _CLAUSE_END.split(text[end : end + _NEARBY_CHARS])[0]
    return _Run([step[1] for step in steps], start, end, ";" in text[start:end], lead, trail)
