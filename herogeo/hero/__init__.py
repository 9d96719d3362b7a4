"""HERO as a method: the tree network and the n-gram term."""
