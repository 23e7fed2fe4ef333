"""The one error that users see without a traceback."""

import shlex
import sys
from importlib.util import find_spec


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_positive(settings: object, group: str, *keys: str) -> None:
    """Each of these settings must be a finite number above zero, or unset."""
    for key in keys:
        value = getattr(settings, key)
        require(value is None or 0 < value < float("inf"), f"{group}.{key} must be above zero, not {value}.")


def require_extra(module: str, extra: str) -> None:
    require(find_spec(module), f"This needs {module}, which is optional. Install it: {install_command(extra)}")


def install_command(extra: str) -> str:
    """With this very Python: another environment's pip would look for vintagelm in a registry, where it is not."""
    return f"{shlex.quote(sys.executable)} -m pip install 'vintagelm[{extra}]'"
