"""A setting's keyword as a flag. It imports nothing, since worker processes load it too."""

_SHORT = {"output": "-o", "n": "-n"}


def as_flag(name: str, value: object = None) -> str:
    flag = _SHORT.get(name) or f"--{name.replace('_', '-')}"
    return flag if value is None or value is True else f"{flag} {value}"
