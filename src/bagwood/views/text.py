"""Make a user's text safe to print."""


def printable(text: object) -> str:
    """Text with its line breaks and terminal codes spelt out, so that they do nothing."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))
