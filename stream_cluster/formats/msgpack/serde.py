"""msgpack events and labels, which the kernels read and write as they are."""

from typing import Any

import msgpack
import msgspec

from stream_cluster.config import InputConfig
from stream_cluster.formats.blocks import Fragments
from stream_cluster.formats.deserializer import Decoded, Deserializer, Output
from stream_cluster.formats.events import Rejected, Rejection, unpack
from stream_cluster.formats.msgpack.decoder import decode_block
from stream_cluster.formats.msgpack.encoder import encode_block
from stream_cluster.formats.paths import Paths
from stream_cluster.formats.rows.plan import Plan
from stream_cluster.formats.serializer import MapSerializer
from stream_cluster.kernels.memory import Bytes, Integers

# The library sets room aside for an array before it has seen the items, so a long value is first checked to be whole.
_TRUSTED_SIZE = 1024
_step_over = msgspec.msgpack.Decoder(msgspec.Raw).decode


class MsgpackDeserializer(Deserializer):
    cut_short = Rejection("malformed", "the event is not valid msgpack: it is cut short, or a length in it is wrong")

    def __init__(self, source: InputConfig, paths: Paths = None) -> None:
        """It needs neither."""

    def decode(self, data: Bytes, values: Integers, plan: Plan, out: Output) -> Decoded:
        passed_on = decode_block(data, values, plan, *out)
        return Decoded(Fragments("msgpack", data, out.id_spans), Fragments("msgpack", data, values), passed_on)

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
                raise Rejected(*self.cut_short) from None
        raise Rejected("malformed", f"the event is not valid msgpack: {cause}")


class MsgpackSerializer(MapSerializer):
    name, syntax = "msgpack", "msgpack"
    _kernel = staticmethod(encode_block)

    def _before_value(self, key: str) -> bytes:
        return msgspec.msgpack.encode(key)
