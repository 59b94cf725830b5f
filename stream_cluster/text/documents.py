"""An event's text on its way to a fit, where it travels in the place of the event's id."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cluster.limits import MAX_TEXT_CHARACTERS


@dataclass(frozen=True, slots=True)
class Document:
    id: Any
    text: str  # Empty if the event has none.


def clipped(text: str) -> str:
    """As much of a text as is read, in a form that UTF-8 can hold."""
    return text.lstrip()[:MAX_TEXT_CHARACTERS].rstrip().encode(errors="replace").decode()


def documents(ids: Iterable[Any], texts: Iterable[str | None]) -> NDArray[np.object_]:
    return np.fromiter((Document(id, text or "") for id, text in zip(ids, texts, strict=True)), np.object_)


def id_of(event: Any) -> Any:
    """The id of what is either a document or a bare id."""
    return event.id if type(event) is Document else event


def text_of(event: Any) -> str:
    return event.text if type(event) is Document else ""
