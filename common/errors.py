"""The errors that the commands show as a short message, without a traceback."""


class WislstdError(ValueError):
    """A refusal. The message names the cause and, where there is one, the fix."""


class SolveError(WislstdError, ArithmeticError):
    """No trustworthy weights exist: the system is singular, overflowed or did not converge."""
