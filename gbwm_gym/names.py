"""Matching the names that users write."""


def name_key(name: object) -> str:
    """What is left of a name once letter case, underscores and stray spaces are set aside."""
    return " ".join(str(name).replace("_", " ").split()).casefold()
