"""User-facing errors. Each has a cause and, optionally, a fix."""


class VaultlineError(Exception):
    """A check or command could not be completed."""

    exit_code = 3

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(f"{cause}; {fix}" if fix else cause)
        self.cause = cause
        self.fix = fix


class RefusedError(VaultlineError):
    """The policy or the user denied the operation."""

    exit_code = 1


class UsageError(VaultlineError):
    """The arguments are invalid."""

    exit_code = 2


class NotConnectedError(VaultlineError):
    """The directory is not connected to a vault."""


class DatabaseError(VaultlineError):
    """One of Vaultline's SQLite files is corrupt, locked or unreadable."""


def convert_error(error: BaseException) -> VaultlineError:
    """Convert `error` to a VaultlineError. An unexpected error's message may quote private text, so it is dropped."""
    if isinstance(error, VaultlineError):
        return error
    if isinstance(error, OSError):
        cause = error.strerror or type(error).__name__
        if isinstance(error.filename, str):
            cause += f" ({error.filename})"
        return VaultlineError(cause, "fix that error and run the command again")
    if type(error).__module__ == "sqlite3" or hasattr(error, "sqlite_errorname"):
        code = getattr(error, "sqlite_errorname", type(error).__name__)
        return DatabaseError(f"a local index could not be read ({code})", "run `vaultline index` to rebuild it")
    location = "start-up"
    traceback = error.__traceback__
    while traceback:
        module = traceback.tb_frame.f_globals.get("__name__", "")
        if module.startswith("vaultline."):
            location = f"{module}:{traceback.tb_lineno}"
        traceback = traceback.tb_next
    return VaultlineError(f"internal error ({type(error).__name__} at {location})", "please report it")


def describe_error(error: BaseException) -> str:
    """Format the cause and fix of `error` for the user."""
    return str(convert_error(error))
