"""The directory layout of a vault. Paths are relative, with forward slashes."""

FORMAT_VERSION = 1

ROOT = ""
SYSTEM = "00-system"
PROJECT_DIRECTORY = "10-project"

MANIFEST = "00-system/MANIFEST.md"
INDEX = "00-system/INDEX.md"
MEMORY_POLICY = "00-system/MEMORY_POLICY.md"
PRIVATE_TERMS = "00-system/PRIVATE_TERMS.md"
SOUL = "00-system/SOUL.md"
PROJECT = "10-project/PROJECT.md"
PREFERENCES = "10-project/USER_PREFERENCES.md"
REQUIRED_FILES = (MANIFEST, INDEX, MEMORY_POLICY, PRIVATE_TERMS, SOUL, PROJECT, PREFERENCES)
GUIDE_PATHS = (INDEX, MEMORY_POLICY)

WAIVERS = "00-system/waivers"
STATE = "20-state"
CANDIDATES = "20-state/candidates"
HANDOFFS = "20-state/handoffs"
SESSIONS = "20-state/sessions"
TASKS = "20-state/tasks"
LEASES = "20-state/leases"
LINKS = "20-state/links"
TOMBSTONES = "20-state/forgotten"
MEMORY = "30-memory"
DOCUMENTS = "40-documents"
DEVICES = "50-devices"
HISTORY = "60-history"
ARCHIVE = "90-archive"
CONFLICTS = "90-archive/conflicts"
REJECTED = "90-archive/rejected"
ORIGINAL_RECORDS = "90-archive/originals"

WORKING_SET = (SYSTEM, PROJECT_DIRECTORY, STATE, MEMORY, DEVICES)
INITIAL_DIRECTORIES = (CANDIDATES, HANDOFFS, SESSIONS, TASKS, LEASES, MEMORY, DOCUMENTS, HISTORY, ARCHIVE)
UNREVIEWED_PREFIXES = (HANDOFFS + "/", SESSIONS + "/", TASKS + "/")

PERSONAL = "_personal"


def get_device_directory(device_id: str) -> str:
    return f"{DEVICES}/{device_id}"


def get_profile_paths(device_id: str) -> dict[str, str]:
    """Return the paths of the four profiles, keyed by the name that a candidate's `target` uses."""
    device_path = f"{get_device_directory(device_id)}/DEVICE.md"
    return {"soul": SOUL, "project": PROJECT, "preferences": PREFERENCES, "device": device_path}


def get_file_name(path: str) -> str:
    return path.rpartition("/")[2]


def get_stem(path: str) -> str:
    return get_file_name(path).rpartition(".")[0]


def get_top_directory(path: str) -> str:
    return path.partition("/")[0]
