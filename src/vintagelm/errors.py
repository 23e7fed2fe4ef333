"""The one error that users see without a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the cause and the fix."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
