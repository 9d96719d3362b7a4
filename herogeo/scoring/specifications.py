"""Methods as `compare --methods` names them. This module imports nothing heavy."""

import re
from pathlib import Path
from typing import Any

from data_pipeline.errors import InputError
from herogeo import recipes
from herogeo.baseline_table import BASELINES


def parse_method(text: str, **defaults: Any) -> recipes.Recipe | Path:
    """`hero:ngrams=false:dim=50` as a recipe, or `theirs.csv` as the path of finished predictions.

    The first word is a method or one of HERO's variants. `defaults` are settings that the text may override;
    `recipe` among them names the recipe to start from.
    """
    name, *changes = re.split(r":(?=[\w-]+=)", text)
    if not changes and text.lower().endswith((".csv", ".jsonl", ".parquet")):
        if not Path(text).is_file():
            raise InputError(f"{text}: no such file of predictions.")
        return Path(text)
    settings: dict[str, Any] = defaults | (
        {"variant": name} if name in recipes.VARIANTS else {"method": name}
    )
    if name in BASELINES and "leaves" not in BASELINES[name].paper:
        settings.pop("leaves", None)
    for change in changes:
        setting, _, value = change.partition("=")
        settings[setting.replace("-", "_")] = value
    try:
        return recipes.recipe(settings.pop("recipe", "default"), **settings)
    except InputError as error:
        raise InputError(f"in the method {text!r}: {error}") from error
