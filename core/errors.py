"""The error that SALV shows to its users."""

import errno


class SalvError(Exception):
    """A failure whose message names the cause, and the remedy where there is one."""


def explain(error: BaseException) -> str:
    """Put any failure into words for a user. SQLite and torch tell of a full disk only in their text."""
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if is_full or any(words in str(error) for words in ("disk is full", "No space left on device")):
        return "The disk is full. Free some space: SALV then goes on where it was."
    return str(error) if isinstance(error, SalvError | OSError) else repr(error)
