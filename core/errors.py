"""The error that SALV shows to its users."""


class SalvError(Exception):
    """A failure whose message names the cause, and the remedy where there is one."""
