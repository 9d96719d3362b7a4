"""Text to trees: readers, the parser, tree formats and the corpus on disk."""
