"""Import sources that belong to no host, and the mapping of their files to vault destinations."""

import os

from vaultline.core import paths
from vaultline.core.errors import UsageError
from vaultline.lifecycle.importers.sources import Destination, NoteSource, PathMapper
from vaultline.lifecycle.store import layout

_PROFILE_BY_FILE_NAME = {
    "soul.md": "soul",
    "project.md": "project",
    "projectbrief.md": "project",
    "user.md": "preferences",
    "preferences.md": "preferences",
    "user_preferences.md": "preferences",
}
_NESTWORK_MARKER_DIRECTORIES = ("queen", "shared", "agents")
_NESTWORK_MEMORY_DIRECTORIES = (*_NESTWORK_MARKER_DIRECTORIES, "projects", "workflow", "carryover")
_NESTWORK_PROFILES = {"queen/agent-rules.md": "soul", "shared/resident.md": "preferences"}
_UNMAPPED_REASONS = {
    layout.DEVICES: "belongs to a device; import it on that computer with `import markdown`",
    layout.DOCUMENTS: "is an original; keep it with `vaultline preserve`",
}


def _build_markdown_mapper(root: str, device_id: str) -> PathMapper:
    return lambda path: Destination(profile=_PROFILE_BY_FILE_NAME.get(path.lower(), ""))


def _build_nestwork_mapper(root: str, device_id: str) -> PathMapper:
    if not any(os.path.isdir(os.path.join(root, name)) for name in _NESTWORK_MARKER_DIRECTORIES):
        raise UsageError(f"{root} is not a nestwork directory: it has no queen/, shared/ or agents/")

    def map_path(path: str) -> Destination:
        top_directory, _, _ = path.partition("/")
        if top_directory not in _NESTWORK_MEMORY_DIRECTORIES:
            return Destination(unmapped_reason="belongs to nestwork itself")
        return Destination(profile=_NESTWORK_PROFILES.get(path, ""))

    return map_path


def _build_codex_agent_mapper(root: str, device_id: str) -> PathMapper:
    if not os.path.isfile(os.path.join(root, "00-system", "MANIFEST.json")):
        raise UsageError(f"{root} is not one project's Codex Agent vault: it has no 00-system/MANIFEST.json")
    devices_directory = os.path.join(root, layout.DEVICES)
    has_one_device = os.path.isdir(devices_directory) and len(os.listdir(devices_directory)) == 1

    def map_path(path: str) -> Destination:
        top_directory, _, subpath = path.partition("/")
        lower_path = path.lower()
        parent_path, _, name = lower_path.rpartition("/")
        if top_directory in ("00-system", "10-project") and name in _PROFILE_BY_FILE_NAME:
            return Destination(profile=_PROFILE_BY_FILE_NAME[name])
        if top_directory in (layout.STATE, layout.MEMORY) and "candidate" in parent_path:
            return Destination(layout.CANDIDATES)
        if top_directory in ("10-project", layout.MEMORY):
            return Destination()
        if top_directory == layout.STATE and "handoff" in lower_path:
            return Destination(layout.HANDOFFS)
        if top_directory == layout.STATE and "session" in lower_path:
            return Destination(layout.SESSIONS)
        if top_directory == layout.DEVICES:
            device, _, _ = subpath.partition("/")
            profile = "device" if name == "device.md" else ""
            if device == device_id:
                return Destination(layout.MEMORY, profile, scope="device")
            if has_one_device:  # the device may be another machine, so the note needs review
                return Destination(layout.CANDIDATES, profile, scope="device")
        reason = _UNMAPPED_REASONS.get(top_directory, "has no counterpart in a Vaultline vault")
        return Destination(unmapped_reason=reason)

    return map_path


MARKDOWN_SOURCE = NoteSource("markdown", _build_markdown_mapper)
SOURCES = (
    NoteSource("codex-agent", _build_codex_agent_mapper),
    NoteSource("nestwork", _build_nestwork_mapper, default_paths=lambda repo: [paths.get_home_path("nestwork")]),
    MARKDOWN_SOURCE,
)
