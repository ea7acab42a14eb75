"""What clients send and get."""

from functools import reduce
from operator import or_
from typing import Any, Literal, Self, get_args

from openenv.core.env_server import Action, Observation, State
from pydantic import Field, ValidationError, create_model

from dispatchlab.envs import Environment
from dispatchlab.envs.base import PromptStyle
from dispatchlab.envs.formats import Split
from dispatchlab.envs.replies import to_json
from dispatchlab.envs.shipment import ShipmentEnvironment, actions
from dispatchlab.errors import InputError, first_problem
from dispatchlab.files import Record


class ResetOptions(Record):
    seed: int | None = Field(default=None, ge=0, lt=2**64, strict=True)
    episode_id: str | None = Field(default=None, max_length=255)
    task_id: str | None = Field(default=None, max_length=255)
    split: Split = "train"
    mode: str | None = Field(default=None, max_length=255)
    prompt: PromptStyle | None = None


class ReplyAction(Action):
    reply: str | None = Field(default=None, description="All that the model wrote.")

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        # OpenEnv's client would show a ValidationError as "Invalid message", with no cause.
        try:
            return super().model_validate(obj, **options)
        except ValidationError as error:
            raise InputError(f"action: {first_problem(error):.500}") from error

    def text(self) -> str:
        fields = self.model_dump(exclude_none=True, exclude={"metadata", "reply"})
        if self.reply is not None and not fields:
            return self.reply
        if self.reply is None and "action_type" in fields:
            return to_json([fields])
        typed = "action_type" in type(self).model_fields
        raise InputError("action: give `reply`" + ", or else `action_type` with its fields" * typed)


def action_class(environment: Environment[Any]) -> type[ReplyAction]:
    """Shipment adds the fields of all its actions. Its episode checks which of them go together."""
    if not isinstance(environment, ShipmentEnvironment):
        return ReplyAction
    types: dict[str, list[Any]] = {}
    for action in get_args(actions.Action):
        for name, field in action.model_fields.items():
            types.setdefault(name, []).append(field.annotation)
    types["action_type"] = [Literal[tuple(get_args(each)[0] for each in types["action_type"])]]
    fields: dict[str, Any] = {name: (reduce(or_, each) | None, None) for name, each in types.items()}
    return create_model("ShipmentAction", __base__=ReplyAction, **fields)


class ChatObservation(Observation):
    messages: list[dict[str, str]] = Field(description="The new chat messages, each a role and its content.")
    result: dict[str, Any] | None = Field(default=None, description="At the end, as `grade --json` has it.")


class EpisodeState(State):
    task: str | None = Field(default=None, description="The task's own id.")
    mode: str | None = None
    done: bool = False
    aliases: dict[str, str] = Field(
        default_factory=dict, description="The task's own name for each one shown."
    )
