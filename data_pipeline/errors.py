"""The one exception that means "the user can fix this"."""


class InputError(ValueError):
    """A mistake in a file or an option. The message names the cause and the remedy."""
