"""Tool calls in the syntaxes that model families are trained on, read into one form."""

import ast
import json
import re
import warnings
from dataclasses import dataclass
from typing import Any

_BAR = "\N{FULLWIDTH VERTICAL LINE}"  # DeepSeek's tokens have it in place of |
_CALL_START = re.compile(
    r"<\|?tool_call>|<function=|\[TOOL_CALLS\]|to=functions\.|```tool_code"
    rf"|<\|(?:python_tag|python_start|tool_call|tool_call_start|tool_call_begin)\|>|<{_BAR}tool▁call▁begin{_BAR}>"
)
_MARKUP = re.compile(rf"</?[\w|{_BAR}▁]{{1,40}}>|```")
_NAME = re.compile(rf"(?:function<{_BAR}tool▁sep{_BAR}>|functions\.)?(\w++)(?= ?[\n<>\[{{:]|\Z)")
_TAGGED_ARGUMENT = re.compile(r"<parameter=(\w++)>|<arg_key>(\w++)</arg_key>\s*+<arg_value>")
_ARGUMENT_END = re.compile(r"</parameter>|</arg_value>")
_PYTHON_CALL = re.compile(r"\[?\s*+\w++\(")
_GEMMA_CALL = re.compile(r"call:(\w++)")
_GEMMA_QUOTE = '<|"|>'
_SEPARATORS = " \t\r\n;,"
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class WrittenCalls:
    values: list[Any]
    """As JSON would hold them. `None` stands for a call that can't be read."""
    before: str
    after: str
    """The prose between the calls and after them."""


def as_call(value: Any) -> ToolCall | None:
    """A call from its JSON: flat or under `function`, with `arguments` or `parameters`, maybe as a string."""
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments") or value.get("parameters") or {}
    if isinstance(arguments, str):
        arguments = _json_or_text(arguments)
    return ToolCall(value["name"], arguments) if isinstance(arguments, dict) else None


def items_in(value: Any) -> list[Any]:
    """The entries of an array, or of a message's `tool_calls`; anything else is one entry."""
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        value = value["tool_calls"]
    return value if isinstance(value, list) else [value]


def find_calls(text: str) -> WrittenCalls | None:
    """The calls that stand behind a model's own marks, or that end the text as Python."""
    before, *blocks = _CALL_START.split(text)
    if not blocks:
        return _closing_python_calls(text)
    values, prose = [], []
    for block in filter(None, map(str.strip, blocks)):
        calls, rest = _read_block(block)
        values += calls
        prose.append(_MARKUP.sub("", rest).strip())
    if all(value is None for value in values):
        return None
    return WrittenCalls(values, _MARKUP.sub("", before), "".join(prose))


def _read_block(block: str) -> tuple[list[Any], str]:
    """The calls after one mark, and the text that is left."""
    if _PYTHON_CALL.match(block):
        code, *rest = _MARKUP.split(block, maxsplit=1)
        return _python_calls(code) or [None], "".join(rest)
    if gemma := _GEMMA_CALL.match(block):
        block = gemma[1] + _gemma_as_json(block[gemma.end() :])
    if named := _NAME.match(block):
        arguments, left = _read_arguments(block[named.end() :].removeprefix(">"))
        return [None if arguments is None else {"name": named[1], "arguments": arguments}], left
    values: list[Any] = []
    position = 0
    while block.startswith(("{", "["), position):
        try:
            value, position = _DECODER.raw_decode(block, position)
        except (ValueError, RecursionError):
            return [*values, None], ""
        values += items_in(value)
        while position < len(block) and block[position] in _SEPARATORS:
            position += 1
    return values, block[position:]


def _read_arguments(text: str) -> tuple[Any, str]:
    """What follows a tool's name: a tag for each argument, one JSON object, or nothing."""
    _, *tagged = _TAGGED_ARGUMENT.split(text)
    if tagged:
        arguments, rest = {}, ""
        for qwen_key, glm_key, body in zip(tagged[::3], tagged[1::3], tagged[2::3], strict=True):
            value, *closed = _ARGUMENT_END.split(body, maxsplit=1)
            if not closed:
                return None, ""
            value, rest = value.strip(), rest + closed[0]
            # Only lists and objects are written as JSON, so an id such as 1042 stays text.
            arguments[qwen_key or glm_key] = _json_or_text(value) if value.startswith(("[", "{")) else value
        return arguments, rest
    if "{" not in text:
        return {}, text
    try:
        value, end = _DECODER.raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        return None, ""
    return value, text[end:]


def _gemma_as_json(text: str) -> str:
    """Gemma leaves keys bare, and has a token of its own for the quotes round a string."""
    pieces = text.split(_GEMMA_QUOTE)
    pieces[::2] = [re.sub(r"\b(\w++):", r'"\1":', piece) for piece in pieces[::2]]
    pieces[1::2] = map(json.dumps, pieces[1::2])
    return "".join(pieces)


def _closing_python_calls(text: str) -> WrittenCalls | None:
    code = re.sub(r"```(?:python)?", "", text).strip()
    if calls := _python_calls(code):
        return WrittenCalls(calls, "", "")
    before, _, last_line = code.rpartition("\n")
    if last_line.startswith("[") and (calls := _python_calls(last_line)):
        return WrittenCalls(calls, before, "")
    return None


def _python_calls(code: str) -> list[Any] | None:
    """`[f(a=1), g()]`, or a call a line. The code is parsed and never run."""
    if not _PYTHON_CALL.match(code):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of a stray backslash in a string
            statements = ast.parse(code).body
        calls = []
        for statement in statements:
            if not isinstance(statement, ast.Expr):
                return None
            nodes = statement.value.elts if isinstance(statement.value, ast.List) else [statement.value]
            calls += [_python_call(node) for node in nodes]
        return list(json.loads(json.dumps(calls)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError, OverflowError):
        return None


def _python_call(node: ast.expr) -> dict[str, Any]:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name) or node.args:
        raise ValueError("not a call with named arguments")
    arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
    return {"name": node.func.id, "arguments": arguments}


def _json_or_text(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError):
        return text
