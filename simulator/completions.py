"""A world's models in the shapes of the Chat Completions protocol."""

import json
import re
from collections.abc import Callable
from typing import Any

from promptstem.simulator.world import World

Json = dict[str, Any]

# At 1,000 for a million output tokens, the bill for these equals `World.cost`.
OUTPUT_TOKENS = {"planner": 500, "judge": 500, "proposer": 10_000}

_PROMPT_FIELD = re.compile("prompt|template|instruction|text", re.IGNORECASE)
_SUMMARY = "Adds rules for the topics that the feedback names."


def complete(world: World, body: Json, fault: str | None = None) -> Json:
    """The response to a request. The faults "truncated" and "refusal" spoil it."""
    model = body["model"]
    choices = [
        {"index": index, **_choice(answer(world, body), fault)}
        for index in range(body.get("n") or 1)
    ]
    read, written = len(_request_text(body)) // 4, OUTPUT_TOKENS[model] * len(choices)
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": "simulated", "object": "chat.completion", "created": 0, "model": model}
    return head | {"choices": choices, "usage": usage}


def answer(world: World, body: Json) -> str:
    """The model's reply: plain text, or JSON in the shape that the caller asked for."""
    request = _request_text(body)
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    if body["model"] == "planner":
        return world.plan(request)
    if body["model"] == "judge":
        score, feedback = world.judge(request)
        verdict = {"feedback": feedback, "score": score}
        return json.dumps(_fill(schema, schema, lambda _: feedback, score) if schema else verdict)
    prompt = world.propose(request)
    if schema is None:
        return prompt
    return json.dumps(
        _fill(schema, schema, lambda field: prompt if _PROMPT_FIELD.search(field) else _SUMMARY, 0)
    )


def _choice(reply: str, fault: str | None) -> Json:
    message: Json = {"role": "assistant", "content": reply}
    if fault == "truncated":
        message["content"] = reply[: len(reply) // 2]
    if fault == "refusal":
        message |= {"content": None, "refusal": "I can't help with that."}
    return {"message": message, "finish_reason": "length" if fault == "truncated" else "stop"}


def _fill(node: Json, root: Json, text: Callable[[str], str], number: int, field: str = "") -> Any:
    """A value for a JSON schema: `number` for numbers, `text(field)` for strings, lists of one."""
    if "$ref" in node:
        node = root["$defs"][node["$ref"].rsplit("/", 1)[-1]]
    node = node.get("anyOf", [node])[0]
    match node.get("type"):
        case "object":
            return {k: _fill(v, root, text, number, k) for k, v in node["properties"].items()}
        case "array":
            return [_fill(node["items"], root, text, number, field)]
        case "string":
            return node["enum"][0] if "enum" in node else text(field)
        case "boolean":
            return True
        case _:
            return number


def _request_text(body: Json) -> str:
    return "\n".join(_text(message.get("content")) for message in body["messages"])


def _text(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content or ""
