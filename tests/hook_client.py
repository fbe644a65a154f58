"""Send hook events to a running MCP server as each host does, from the definitions that `setup` installs."""

import json
import os

from vaultline.hooks import hosts


def build_call(host, payload):
    """Return the parameters of the `tools/call` request that `host` sends for the hook `payload`."""
    (handler,) = hosts.get_integration(host).HOOKS[payload["hook_event_name"]]["hooks"]
    arguments = dict(handler["input"])
    for key, template in handler["input"].items():
        if template == f"${{{key}}}" and host == "codex":
            arguments[key] = payload[key]  # Codex keeps the JSON type, and fails on a missing field
        elif template == f"${{{key}}}":
            value = payload.get(key, "")
            arguments[key] = value if isinstance(value, str) else json.dumps(value)
    meta = {"threadId": payload.get("agent_id") or payload["session_id"]} if host == "codex" else {}
    return {"name": handler["tool"], "arguments": arguments, "_meta": meta}


def build_payload(event, host, directory, session_id, **fields):
    """Return a payload with the fields that `host` always sends, and new turn and call ids."""
    payload = {"hook_event_name": event, "session_id": session_id, "cwd": str(directory), "transcript_path": None}
    payload |= {"model": "gpt", "turn_id": os.urandom(8).hex()} if host == "codex" else {}
    payload |= {"prompt_id": os.urandom(8).hex()} if host == "claude" else {}
    return payload | ({"tool_use_id": os.urandom(8).hex()} if "tool_name" in fields else {}) | fields


def send_event(client, project, event, host="codex", session_id="chat", **fields):
    """Return the parsed output of the hook. The server ignores a session that `SessionStart` has not recorded."""
    call = build_call(host, build_payload(event, host, project.root, session_id, **fields))
    response = client.send_request("tools/call", call)
    assert not response.get("isError"), response
    return json.loads(response["content"][0]["text"])


def get_context(output):
    return output.get("hookSpecificOutput", {}).get("additionalContext", "")
