"""pack_route's five tools as native tool calls. Each call is one reply to the episode."""

from typing import Any

import verifiers.v1 as vf

from dispatchlab.envs import Problem, get_environment
from dispatchlab.envs.loop import resume
from dispatchlab.envs.pack_route.task import PackRouteTask, Van
from dispatchlab.envs.replies import to_json
from dispatchlab.integrations.verifiers.task import Progress

_OVER = "The episode is over"


class PackRouteTools(vf.Toolset[vf.SharedToolsetConfig, Progress]):
    TOOL_PREFIX = None

    @vf.tool
    def get_orders(self) -> str:
        """The litres for each stop, with the parcels of a stop that has several."""
        return self._call("get_orders")

    @vf.tool
    def get_fleet(self) -> str:
        """The number of vans, and the litres that each holds."""
        return self._call("get_fleet")

    @vf.tool
    def get_travel_times(self, locations: list[str] | None = None) -> str:
        """Seconds between the named stops and DEPOT, or between all of them."""
        return self._call("get_travel_times", locations=locations)

    @vf.tool
    def check_plan(self, vans: list[Van]) -> str:
        """Whether a plan is valid, its errors, and each van's load and time. Its uses are limited."""
        return self._call("check_plan", vans=_as_written(vans))

    @vf.tool
    def submit_plan(self, vans: list[Van]) -> str:
        """Hand in the plan, which ends the episode."""
        return self._call("submit_plan", vans=_as_written(vans))

    def _call(self, name: str, **arguments: Any) -> str:
        progress = self.state
        task = PackRouteTask.model_validate({"id": "keyless", "instance": progress.instance})
        conversation = resume(Problem(get_environment("pack_route"), task, "tools"), progress.replies)
        if conversation.open:
            conversation.advance(to_json({"name": name, "arguments": arguments}))
            progress.replies = conversation.replies
        return conversation.messages[-1]["content"] if conversation.open else _OVER


def _as_written(vans: list[Van]) -> list[dict[str, Any]]:
    """Without defaults, so that the episode can still tell a misspelt van from an empty one."""
    return [van.model_dump(exclude_unset=True) for van in vans]


if __name__ == "__main__":
    PackRouteTools.run()
