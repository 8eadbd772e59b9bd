"""The workflow's configuration, checked against workflows/config.schema.yaml."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perflow.config import site_config
from perflow.errors import UsageError
from perflow.store.paths import Store


@dataclass(frozen=True)
class Settings:
    """The schema says what each means."""

    store: str
    keep_samples_days: int
    keep_summaries_days: int
    store_user_mb: int
    work: str = "perflow-work"
    # Starting a rule costs about as much as processing this many small runs.
    batch_files: int = 100
    accounting: bool = True
    users: str = "own"
    regression_percent: float = 10
    digest_days: int = 7


def _validate(config: Mapping[str, Any]) -> None:
    import jsonschema
    import yaml

    from perflow.resources import packaged

    schema = yaml.safe_load(packaged("workflows/config.schema.yaml").read_text())
    known = schema["properties"]
    for key in sorted(map(str, config.keys() - known.keys())):
        close = difflib.get_close_matches(key, known, 1)
        hint = f'Did you mean "{close[0]}"?' if close else f"It has {', '.join(known)}."
        raise UsageError(f'the workflow has no setting "{key}". {hint}')
    for error in jsonschema.Draft202012Validator(schema).iter_errors(dict(config)):
        key = error.path[0]
        raise UsageError(
            f"the workflow's setting {key} is wrong: {error.message}. {known[key]['description']}"
        )


def load_settings(config: Mapping[str, Any]) -> Settings:
    if config:
        _validate(config)
    root = Store.locate(config.get("store")).root
    site = site_config()
    is_site_store = root == Path(site["store"])
    names = "keep_samples_days", "keep_summaries_days", "store_user_mb"
    limits: dict[str, Any] = {name: int(site[name]) if is_site_store else 0 for name in names}
    limits.update(config, store=str(root))
    return Settings(**limits)
