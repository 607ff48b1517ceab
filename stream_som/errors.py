"""The two ways to fail with one line and no traceback."""


class UserError(ValueError):
    """A mistake in the input or the settings. The message names the cause and the fix."""


class RunError(RuntimeError):
    """A failure at run time that trying again will not cure."""
