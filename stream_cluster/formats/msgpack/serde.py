"""msgpack events and labels, which the kernels read and write as they are."""

from typing import Any

import msgpack
import msgspec

from stream_cluster.config import InputConfig
from stream_cluster.formats.deserializer import Deserializer
from stream_cluster.formats.events import Events, Rejected, unpack
from stream_cluster.formats.paths import Paths
from stream_cluster.formats.serializer import Label, Serializer, pack_label
from stream_cluster.kernels.memory import Bytes, Integers

# The library sets room aside for an array before it has seen the items, so a long value is first checked to be whole.
_TRUSTED_SIZE = 1024
_step_over = msgspec.msgpack.Decoder(msgspec.Raw).decode


class MsgpackDeserializer(Deserializer):
    def __init__(self, source: InputConfig, paths: Paths = None) -> None:
        """It needs neither."""

    def as_msgpack(self, data: Bytes, values: Integers) -> tuple[Bytes, Integers]:
        return data, values

    def _parse(self, value: bytes) -> Any:
        try:
            if len(value) > _TRUSTED_SIZE:
                _step_over(value)
            return unpack(value)
        except msgpack.StackError:
            raise
        except msgpack.ExtraData as error:
            cause = f"it has {len(error.extra)} trailing bytes"
        except UnicodeDecodeError:
            cause = "a string is not UTF-8"
        except TypeError:
            cause = "a map's key is an array or a map"
        except (ValueError, msgspec.DecodeError) as error:
            cause = str(error) or "it holds a byte that the format does not use"
            if "incomplete" in cause or "truncated" in cause or "exceeds" in cause:
                cause = "it is cut short, or a length in it is wrong"
        raise Rejected("malformed", f"the event is not valid msgpack: {cause}")


class MsgpackSerializer(Serializer):
    name = "msgpack"

    def from_msgpack(self, packed: Bytes, spans: Integers, events: Events) -> Bytes:
        return packed

    def _write(self, label: Label) -> bytes:
        return pack_label(label)
