"""Ollama's `Modelfile`. Ollama reads no Jinja, so the chat template is written again as a Go template."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from string import Template
from typing import Any

from dispatchlab.envs import Message
from dispatchlab.lm.chat import ChatFormat

_LONGEST_CONTEXT = 16_384
"""Ollama sets memory aside for all of it, and by default cuts a chat to 4,096 tokens."""
_SYSTEM, _QUESTION, _NEXT_QUESTION = "SYSTEM-TEXT", "QUESTION-TEXT", "FURTHER-TEXT"
_GO_TEMPLATE = Template("""\
{{- if .System }}$before_system{{ .System }}$after_system
{{- else }}$without_system
{{- end }}
{{- range .Messages }}
{{- if eq .Role "assistant" }}$before_reply{{ .Content }}$after_reply
{{- else if ne .Role "system" }}{{ .Content }}$after_user
{{- end }}
{{- end }}""")


@dataclass(frozen=True)
class ChatLayout:
    """The fixed text that a chat template writes round the messages."""

    before_system: str
    after_system: str
    without_system: str
    after_user: str
    before_reply: str
    after_reply: str

    @classmethod
    def of(cls, chat: ChatFormat) -> "ChatLayout | None":
        """`None` if the template does more than that, such as numbering the turns."""
        # A model that thinks has closed a thought in each of its replies.
        reply = f"THOUGHT-TEXT{chat.tokenizer.decode(chat.empty_thought)}REPLY-TEXT"
        system, question = Message(role="system", content=_SYSTEM), Message(role="user", content=_QUESTION)
        turn = [Message(role="assistant", content=reply), Message(role="user", content=_NEXT_QUESTION)]
        texts = "|".join(map(re.escape, (_SYSTEM, _QUESTION, reply, _NEXT_QUESTION)))
        pieces = re.split(texts, _render(chat, [system, question, *turn]))
        if len(pieces) != 5:
            return None
        before_system, after_system, between, after_reply, after_user = pieces
        without_system = _render(chat, [question]).partition(_QUESTION)[0]
        before_reply = between.removeprefix(after_user)
        layout = cls(before_system, after_system, without_system, after_user, before_reply, after_reply)
        # It must hold for other texts too, and for chats of any length.
        system, question, *turn = map(_longer, (system, question, *turn))
        chats = [[*start, question, *turn * turns] for start in ([], [system]) for turns in range(4)]
        return layout if all(layout.write(each) == _render(chat, each) for each in chats) else None

    def write(self, messages: Sequence[Message]) -> str:
        """What Ollama makes of `go_template`."""
        around = {
            "system": (self.before_system, self.after_system),
            "user": ("", self.after_user),
            "assistant": (self.before_reply, self.after_reply),
        }
        opening = "" if messages[0]["role"] == "system" else self.without_system
        return opening + "".join(each["content"].join(around[each["role"]]) for each in messages)

    def go_template(self) -> str:
        return _GO_TEMPLATE.substitute({name: _go(text) for name, text in asdict(self).items()})


def modelfile(chat: ChatFormat, context: int) -> str | None:
    """For the folder that it stands in. `None` where Ollama can't be given the model's chat template."""
    if (layout := ChatLayout.of(chat)) is None:
        return None
    tokenizer = chat.tokenizer
    lines = ["# ollama create NAME -f Modelfile", "FROM .", ""]
    if tokenizer.encode("?")[0] == tokenizer.bos_token_id:
        lines.append(
            "# If FROM names a GGUF file, take the first token out of both openings: Ollama adds it."
        )
    lines += [f'TEMPLATE """{layout.go_template()}"""', ""]
    stops = (str(tokenizer.decode([token])) for token in sorted(chat.stop_ids))
    lines += [f'PARAMETER stop "{stop}"' for stop in stops if stop.strip() and not {'"', "\n"} & set(stop)]
    lines += [
        "# As it was scored. Ollama's own penalty would work against JSON, which repeats itself.",
        "PARAMETER temperature 0",
        "PARAMETER repeat_penalty 1",
        f"PARAMETER num_ctx {min(context, _LONGEST_CONTEXT)}",
    ]
    return "\n".join(lines) + "\n"


def _longer(message: Message) -> Message:
    return Message(role=message["role"], content=message["content"] + '\n[{"id":1}]')


def _go(text: str) -> str:
    """As a string constant, so that nothing in it is syntax and no editor's line ends can change it."""
    return "{{ " + json.dumps(text, ensure_ascii=False) + " }}" if text else ""


def _render(chat: ChatFormat, messages: Any) -> str:
    options: dict[str, Any] = {"add_generation_prompt": True, "tokenize": False}
    return str(chat.tokenizer.apply_chat_template(messages, chat_template=chat.template, **options))
