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
        problem = "is not a setting" + _suggestion(_settings_like(key.lower(), keys))
    elif finding["type"] == "literal_error":
        problem += _suggestion(_spelt_like(str(finding["input"]), re.findall(r"'([^']+)'", problem)))
    elif finding["type"] == "model_type":
        problem = f"should be a table of settings, such as {next(k for k in keys if k.startswith(f'{key}.'))}"
    elif finding["type"] == "less_than_equal":
        problem = f"is past the limit of {finding['ctx']['le']:,}"
    return f"{key} (from {origins[key]}): {problem}" if key in origins else f"{key}: {problem}"


def _suggestion(meant: list[str]) -> str:
    return f"; did you mean {' or '.join(meant[:3])}?" if meant else ""


def _settings_like(key: str, keys: list[str]) -> list[str]:
    """In its own table, those with all of its words or a like spelling; failing that, its name in another table."""
    table, _, name = key.rpartition(".")
    beside = {known.rpartition(".")[2]: known for known in keys if known.rpartition(".")[0] == table}
    longer = [other for other in beside if set(re.split("[-_]", name)) <= set(other.split("_"))]
    if near := longer or _spelt_like(name, list(beside)):
        return [beside[other] for other in near]
    # Dots in place of underscores, as in Kafka's own settings, or the wrong table.
    alike = [known for known in keys if known.replace("_", ".") == key.replace("_", ".") or known.endswith(f".{name}")]
    return difflib.get_close_matches(key, alike, n=1, cutoff=0)


def _spelt_like(given: str, valid: list[str]) -> list[str]:
    """The one that `given` is a slip for. A word that only resembles another gets no advice, which would mislead."""
    given, by_lower_case = given.lower(), {spelling.lower(): spelling for spelling in valid}
    same_letters = [spelling for spelling in by_lower_case if set(spelling) == set(given)]
    nearest = difflib.get_close_matches(given, by_lower_case, cutoff=0.8) or same_letters
    return [by_lower_case[spelling] for spelling in nearest[:1]]
