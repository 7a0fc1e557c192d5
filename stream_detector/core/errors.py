"""Failures that the user can mend."""


class UserError(Exception):
    """Names its cause in one line. Commands print it without a traceback and exit 1."""
