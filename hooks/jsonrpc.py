"""A client for newline-delimited JSON-RPC over a subprocess's stdin and stdout."""

import contextlib
import itertools
import json
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from vaultline.core import VERSION, process
from vaultline.core.errors import VaultlineError

RequestSender = Callable[[str, Mapping[str, object]], Any]
ElicitationHandler = Callable[[Mapping[str, object]], Mapping[str, object]]
"""Maps the parameters of an MCP elicitation request to its result."""
_CLIENT_PARAMS = {"clientInfo": {"name": "vaultline", "version": VERSION}}
_MCP_INITIALIZE_PARAMS = {"protocolVersion": "2025-06-18", **_CLIENT_PARAMS}


@contextlib.contextmanager
def open_session(
    program: str,
    protocol: str,
    timeout: float = 20,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    on_elicitation: ElicitationHandler | None = None,
) -> Iterator[RequestSender]:
    """Start `vaultline mcp` or `codex app-server`, and terminate it on exit or after `timeout` seconds."""
    with process.start_command([program, protocol], env=env, cwd=cwd) as server:
        requests, responses = server.stdin, server.stdout
        assert requests
        assert responses
        request_ids = itertools.count(1)

        def send_message(**message: object) -> None:
            requests.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            requests.flush()

        def send_request(method: str, params: Mapping[str, object]) -> Any:
            request_id = next(request_ids)
            with contextlib.suppress(OSError, ValueError, KeyError, AttributeError):
                send_message(id=request_id, method=method, params=params)
                for line in responses:
                    reply = json.loads(line)
                    if on_elicitation and reply.get("method") == "elicitation/create":
                        send_message(id=reply["id"], result=on_elicitation(reply["params"]))
                    elif "method" not in reply and reply.get("id") == request_id:
                        return reply["result"]
            raise VaultlineError(f"`{program} {protocol}` did not answer `{method}`")

        watchdog = threading.Timer(timeout, process.terminate_tree, [server])
        watchdog.start()
        try:
            if protocol == "mcp":
                capabilities: dict[str, object] = {"elicitation": {}} if on_elicitation else {}
                send_request("initialize", {**_MCP_INITIALIZE_PARAMS, "capabilities": capabilities})
                send_message(method="notifications/initialized")
            else:
                send_request("initialize", _CLIENT_PARAMS)
                send_message(method="initialized")
            yield send_request
        finally:
            watchdog.cancel()
            server.terminate()
