"""MM-COVID's `news_collection.json`, a MongoDB export that users download themselves."""

from collections.abc import Iterable, Iterator
from typing import Any

from data_pipeline.datasets.published import headed


def is_mmcovid(record: dict[str, Any]) -> bool:
    """Whether a JSON record has MM-COVID's fields."""
    return {"news_id", "ref_source", "label"} <= set(record) and "text" not in record


def english_rows(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, str]]:
    """A row for each English record. Its text is the source's, or else the claim."""
    for record in records:
        source = record.get("ref_source")
        if (_string(record, "lang") or _string(source, "lang")) == "en":
            claim, title, body = _string(record, "claim"), _string(source, "title"), _string(source, "text")
            yield {
                "id": _string(record, "news_id"),
                "text": headed(title, body) if body else claim or title,
                "label": _string(record, "label"),
                "claim": claim,
                "title": title,
                "agency": _string(record, "agency"),
                "url": _string(record, "ref_source_url").removeprefix("NONE"),
            }


def _string(record: Any, field: str) -> str:
    """The export has `{"$numberDouble": "NaN"}` for some missing values, and nothing for others."""
    value = record.get(field) if isinstance(record, dict) else None
    return str(value) if isinstance(value, str | int) else ""
