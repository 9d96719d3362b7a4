"""The built-in parser: raw text in, trees out, with no deep-learning framework at run time."""
