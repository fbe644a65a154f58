"""Handle git hook events, and install and repair the hooks."""

HOOK_NAMES = ("pre-commit", "commit-msg", "pre-push")  # the events at which the guard runs
POST_CHECKOUT = "post-checkout"
