"""Labels back into plain objects, for `tail`."""

from typing import Any

import msgspec

from stream_cluster.config import Config
from stream_cluster.errors import UsageError
from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import Rejected
from stream_cluster.formats.table import deserializer_for


class LabelReader:
    def __init__(self, config: Config) -> None:
        self._format = config.labels_format
        self._nullable = ("id", *config.output.fields)
        registry = config.input.schema_registry.model_copy(update={"subject": None})  # That one is the input's.
        labels = {"topic": config.labels_topic, "format": self._format, "schema_registry": registry}
        self._source = deserializer_for(config.input.model_copy(update=labels))

    async def read(self, value: bytes) -> dict[str, Any]:
        """The label, with the same keys in every format. Raises `UsageError` if the value is no label."""
        if self._format == "avro":
            await self._source.prepare(*join([value]))
        try:
            label = self._source.parse(value)
            if not isinstance(label, dict) or "cluster" not in label:
                raise Rejected("wrong_type", "it has no cluster")
            if self._format == "avro":
                label = {key: item for key, item in label.items() if item is not None or key in self._nullable}
                if "event" in label:
                    label["event"] = msgspec.json.decode(label["event"])
        except (Rejected, msgspec.DecodeError) as error:
            raise UsageError(f"a record is not a label in {self._format} (output.format): {error.args[-1]}") from None
        return label

    async def close(self) -> None:
        await self._source.close()
