"""HERO: documents as trees of discourse and syntax, and a recursive Bi-GRU that reads their style."""

import lazy_loader

# PyTorch and PyG take seconds to import, so each name in __init__.pyi is imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
