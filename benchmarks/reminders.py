"""Replay Claude Code transcripts through the tool result handler, and count its reminders. No command is run."""

import os
from collections import Counter
from unittest import mock

from benchmarks import timing
from benchmarks.sandbox import Sandbox
from vaultline.core import files, text
from vaultline.hooks import hosts
from vaultline.hooks.agent import tool_result

_FAILURE_MARK = "failed, and"
_CONTEXT_CALL_COUNT = 8
_COMMAND_BYTES = 200
_OUTPUT_CHARS = 200


def _iter_blocks(path):
    for line in path.read_bytes().splitlines():
        row = files.parse_json_object(line) or {}
        content = row.get("message", {}).get("content")
        if isinstance(content, list):
            yield from ((row, block) for block in content)


def iter_payloads(path, root):
    """Yield the hook payload of each tool result in the transcript `path`, with its first directory moved to `root`."""
    calls = {}
    start_directory = ""
    for row, block in _iter_blocks(path):
        if block["type"] == "tool_use":
            start_directory = start_directory or row["cwd"]
            calls[block["id"]] = block
        elif block["type"] == "tool_result" and (call := calls.get(block["tool_use_id"])):
            output = block.get("content") or ""
            output = output if isinstance(output, str) else "\n".join(part.get("text", "") for part in output)
            payload = {
                "hook_event_name": "PostToolUseFailure" if block.get("is_error") else "PostToolUse",
                "session_id": path.stem,
                "transcript_path": str(path),
                "cwd": row["cwd"].replace(start_directory, str(root), 1),
                "tool_name": call["name"],
                "tool_use_id": call["id"],
                "tool_input": {
                    name: value.replace(start_directory, str(root)) if isinstance(value, str) else value
                    for name, value in call["input"].items()
                },
            }
            yield payload | ({"error": output} if block.get("is_error") else {"tool_response": {"stdout": output}})


def format_call(payload):
    arguments = payload["tool_input"]
    if payload["tool_name"] != "Bash":
        return f"  {payload['tool_name']} {os.path.basename(arguments.get('file_path', ''))}"
    output = text.collapse_whitespace(payload.get("error") or payload.get("tool_response", {}).get("stdout", ""))
    command = text.truncate_utf8(text.collapse_whitespace(arguments["command"]), _COMMAND_BYTES)
    return f"{'!' if 'error' in payload else '$'} {command}\n    > {output[-_OUTPUT_CHARS:]}"


def replay_transcript(path, root):
    """Return each reminder with the shell commands and edits that led to it."""
    host = hosts.get_host("claude")
    calls, reminders = [], []
    for payload in iter_payloads(path, root):
        if payload["tool_name"] in ("Bash", "Edit", "MultiEdit", "Write"):
            calls.append(format_call(payload))
            if context := tool_result.handle_tool_result(host.parse_event(payload)).context:
                reminders.append((context, calls[-_CONTEXT_CALL_COUNT:]))
    return reminders


def run_benchmark(options, create_directory):
    sandbox = Sandbox(create_directory()).run_setup()
    paths = sorted(options.transcripts.resolve().glob("*.jsonl"))
    if not paths:
        raise SystemExit(f"{options.transcripts} has no .jsonl file")
    with mock.patch.dict(os.environ, sandbox.env, clear=True):
        reminders = {path.stem: replay_transcript(path, sandbox.root) for path in paths}
    failures = [(name, *item) for name, items in reminders.items() for item in items if _FAILURE_MARK in item[0]]
    chat_counts = Counter(map(len, reminders.values()))
    total_count = sum(map(len, reminders.values()))
    timing.print_heading("Reminders", "Chats", "Reminders", "For a failure", "Per chat", "Chats with 0, 1, 2 and 3")
    distribution = ", ".join(str(chat_counts[count]) for count in range(4))
    timing.print_row(len(paths), total_count, len(failures), f"{total_count / len(paths):.2f}", distribution)
    if options.dump:
        sections = (
            "\n".join([f"## {number}. {name}", *calls, reminder, ""])
            for number, (name, reminder, calls) in enumerate(failures, 1)
        )
        options.dump.write_text("\n".join(sections).replace(str(sandbox.root), "."), encoding="utf-8")
