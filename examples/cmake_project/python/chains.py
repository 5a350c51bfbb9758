"""Spells a chain's name as a formula."""

_INFIX = {"add": "+", "sub": "-", "mul": "*"}


def formula(name: str) -> str:
    binary, *unaries = name.split("_")
    text = f"a {_INFIX[binary]} b" if binary in _INFIX else f"{binary}(a, b)"
    for step in unaries:
        text = f"{step}({text})"
    return text
