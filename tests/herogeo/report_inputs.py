"""What the tests of `analyze`, `explain` and their pages share."""

from data_pipeline.formats.brackets import read_brackets

HOSTILE = "</script><img src=x onerror=alert(1)>\"'&amp;[bold]{{7*7}}"
#: The colour of the first class by name, and the width of a phone in pixels.
ORANGE = "#e8820c"
PHONE = 390


def tree_of(brackets):
    (tree,) = read_brackets(brackets)
    return tree


def chain(units, words):
    """Each relation holds one EDU and all that follows it, so the tree is as deep as it has EDUs."""
    edus = [
        "(EDU (NP " + " ".join(f"(NN w{unit}x{word})" for word in range(words)) + "))"
        for unit in range(units)
    ]
    return tree_of("".join(f"(NS-elaboration {edu} " for edu in edus[:-1]) + edus[-1] + ")" * (units - 1))
