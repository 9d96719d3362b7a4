"""What a new model starts from: another model, the bundled encoder, or nothing."""

from dataclasses import replace
from functools import cache

from data_pipeline.errors import InputError
from herogeo.learning.method import Start
from herogeo.model.model import Model, encoder_only, load
from herogeo.recipes import HERO, INHERITED, Recipe, from_scratch


def starting_point(recipe: Recipe, init: Model | None) -> tuple[Recipe, Start | None]:
    """The recipe as it is really trained, and the weights to start from."""
    if init and (recipe.method, init.recipe.method) != (HERO, HERO):
        raise InputError("only HERO can start from another model, and only from one of its own.")
    if not (source := init or (_bundled_encoder() if recipe.pretrained else None)):
        if recipe.readout == "wide":
            raise InputError(
                "the wide readout comes with a pretrained encoder. Use pretrained=true, or --init."
            )
        return recipe, None
    inherited = {name: getattr(source.recipe, name) for name in INHERITED}
    if not source.recipe.leaves:  # Contextual leaves can be added to any model.
        inherited |= {"leaves": recipe.leaves, "leaf_tokens": recipe.leaf_tokens}
    if not init and (clash := [name for name in INHERITED if inherited[name] != getattr(recipe, name)]):
        raise InputError(f"the pretrained encoder has its own {clash[0]}. Set pretrained=false to choose it.")
    if recipe.readout == "wide" and source.network.readout:
        if source.recipe.ablate != "none":  # An ablated encoder has learned nothing of that layer.
            inherited["ablate"] = source.recipe.ablate
    elif recipe.readout == "wide":
        recipe = from_scratch(recipe)
    return replace(recipe, **inherited, pretrained=not init), Start(source.network, source.classes)


@cache
def _bundled_encoder() -> Model:
    """Without the bundled verdict, which learned from labelled corpora that a user may be scoring."""
    return encoder_only(load())
