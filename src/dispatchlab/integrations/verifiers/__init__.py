"""Any environment as a Verifiers taskset."""

from importlib.util import find_spec

if find_spec("verifiers") is None:
    raise ModuleNotFoundError(
        'Tasksets need the extra `verifiers`, in its own virtual environment: pip install ".[verifiers]"',
        name="verifiers",
    )
