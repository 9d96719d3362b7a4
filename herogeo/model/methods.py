"""From a recipe to the class that implements its method."""

import pkgutil

from herogeo.baseline_table import BASELINES
from herogeo.learning.method import Method
from herogeo.recipes import HERO, Recipe


def method_of(recipe: Recipe) -> type[Method]:
    home = "herogeo.hero.classifier:Hero" if recipe.method == HERO else BASELINES[recipe.method].home
    return pkgutil.resolve_name(home)
