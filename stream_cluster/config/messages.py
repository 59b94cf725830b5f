"""Words pydantic's findings for users: the key, where it came from, and the nearest valid spelling."""

import difflib
import re
from collections.abc import Iterator, Mapping

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from stream_cluster.config.values import Contradiction


def settings_of(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every setting under `section`, with its dotted key."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from settings_of(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


def explain(error: ValidationError, root: type[BaseModel], origins: Mapping[str, str]) -> str:
    """One line for each finding. Values are never repeated, since a misplaced one may be a secret."""
    keys = [key for key, _ in settings_of(root)]
    return "\n".join(dict.fromkeys(_explain_one(finding, keys, origins) for finding in error.errors()))


def _explain_one(finding: ErrorDetails, keys: list[str], origins: Mapping[str, str]) -> str:
    path = [part for part in finding["loc"] if isinstance(part, str)]
    cause = finding.get("ctx", {}).get("error")
    if isinstance(cause, Contradiction):
        path.append(cause.key)
    key = ".".join(path)
    problem = str(cause) if cause else re.sub(r"^(Input|String|Tuple) ", "", finding["msg"])
    if finding["type"] == "extra_forbidden":
        key = next((given for given in origins if given.startswith(f"{key}.")), key)
        same_name = [known for known in keys if known.rpartition(".")[2] == key.rpartition(".")[2].lower()]
        problem = "is not a setting" + _suggestion(key, same_name or keys, cutoff=0 if same_name else 0.5)
    elif finding["type"] == "literal_error":
        problem += _suggestion(str(finding["input"]), re.findall(r"'([^']+)'", problem), cutoff=0.5)
    elif finding["type"] == "model_type":
        problem = f"should be a table of settings, such as {next(k for k in keys if k.startswith(f'{key}.'))}"
    elif finding["type"] == "less_than_equal":
        problem = f"is past the limit of {finding['ctx']['le']:,}"
    return f"{key} (from {origins[key]}): {problem}" if key in origins else f"{key}: {problem}"


def _suggestion(given: str, valid: list[str], cutoff: float) -> str:
    by_lower_case = {spelling.lower(): spelling for spelling in valid}
    nearest = difflib.get_close_matches(given.lower(), by_lower_case, n=1, cutoff=cutoff)
    return f"; did you mean {by_lower_case[nearest[0]]}?" if nearest else ""
