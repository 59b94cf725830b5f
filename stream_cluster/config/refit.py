"""The `[refit]` table."""

from typing import Annotated, Literal

from pydantic import Field

from stream_cluster.config.model import ModelConfig
from stream_cluster.config.values import (
    OrNever,
    Section,
    Span,
    SpanValue,
    Whole,
)


class RefitConfig(Section):
    """When the model is fitted again, and on what. A change here applies at once."""

    every: Annotated[Span | Literal["never"], *OrNever] = Span(seconds=60)
    """The span between refits, or `"never"`. A count is exact only in `replay`, as live labelling never waits."""
    window: SpanValue = Span(seconds=3600)
    """The span that a refit learns from, back from the newest event labelled, by the events' timestamps. Never fewer
    than `min_events`."""
    sample: Whole = Field(100_000, ge=1)
    """The most rows held; of wide rows, no more than make 16 million numbers. A longer window is sampled."""
    min_events: Whole | None = Field(None, ge=1)
    """How many events the first model needs. Default: 10 for each cluster, and at least 30."""
    on_drift: bool = True
    """Follow moving centres, and refit at once when outliers rise. If false, changes wait for the schedule."""
    remember: SpanValue = Span(seconds=7 * 86400)
    """A cluster that vanishes and comes back within this span gets its id back."""
    probation: SpanValue = Span(seconds=3600)
    """How long the events of a new or moved cluster must last before `score` takes them for ordinary."""

    def rows_needed(self, model: ModelConfig) -> int:
        """`min_events`, or its default for this model."""
        clusters = model.k if isinstance(model.k, int) else model.k_min
        return self.min_events or min(max(30, 10 * clusters), self.sample)
