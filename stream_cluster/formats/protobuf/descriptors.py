"""A registry's Protobuf schema as a descriptor. Registries give it compiled, in base64, or as `.proto` text."""

import asyncio
import re
import sys
import tempfile
from base64 import b64decode
from importlib import import_module
from pathlib import Path, PurePosixPath

from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from stream_cluster.errors import StreamClusterError, Unavailable
from stream_cluster.formats.registry.client import Schema

_MAIN = "stream-cluster-event.proto"

# Java's serializer spells out each map's entry type with this option, which protoc allows only itself to set.
_MAP_ENTRY = re.compile(r"option\s+map_entry\s*=\s*true\s*;")

# Registries take these for granted, and list no reference to them.
_GOOGLE_TYPES = {
    "google.protobuf": "any api descriptor duration empty field_mask source_context struct timestamp type wrappers",
    "google.type": "calendar_period color date datetime dayofweek decimal expr fraction interval latlng "
    "localized_text money month phone_number postal_address quaternion timeofday",
}
_GOOGLE_MODULES = [
    import_module(f"{package}.{name}_pb2") for package, names in _GOOGLE_TYPES.items() for name in names.split()
]
_CONFLUENT_TEXTS = {
    "confluent/meta.proto": """
        syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }""",
    "confluent/type/decimal.proto": """
        syntax = "proto3"; package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }""",
    "confluent/types/decimal.proto": 'syntax = "proto3"; import public "confluent/type/decimal.proto";',
    "confluent/type/variant.proto": """
        syntax = "proto3"; package confluent.type; message Variant { bytes metadata = 1; bytes value = 2; }""",
}


async def file_descriptor(schema: Schema) -> FileDescriptor:
    """Raises ValueError if the schema does not compile."""
    compiled = {
        module.DESCRIPTOR.name: FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for module in _GOOGLE_MODULES
    }
    texts = dict(_CONFLUENT_TEXTS)
    for name, text in (schema.references | {_MAIN: schema.text}).items():
        try:
            file = FileDescriptorProto.FromString(b64decode(text, validate=True))
        except (ValueError, DecodeError):
            if name not in compiled:
                texts[name] = _MAP_ENTRY.sub("", text)
        else:
            file.name = name
            compiled.setdefault(name, file)
            texts.pop(name, None)
    pool, added = DescriptorPool(), set[str]()

    async def add(name: str) -> None:
        if name in added:
            return
        added.add(name)
        if name not in compiled:
            if name not in texts:
                raise ValueError(f"it imports {name!r}, but has no reference to it")
            try:
                left = {key: text for key, text in texts.items() if key not in compiled}
                compiled.update(await _compile(name, left, compiled))
            except OSError as error:
                raise StreamClusterError(f"compiling a Protobuf schema needs a temporary folder: {error}") from None
        for dependency in compiled[name].dependency:
            await add(dependency)
        pool.AddSerializedFile(compiled[name].SerializeToString())

    try:
        await add(_MAIN)
    except TypeError as error:
        raise ValueError(error) from None
    return pool.FindFileByName(_MAIN)


async def _compile(
    name: str, texts: dict[str, str], compiled: dict[str, FileDescriptorProto]
) -> dict[str, FileDescriptorProto]:
    """Run protoc, in a process of its own since it reports errors only on stderr."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, given, made = Path(scratch, "sources"), Path(scratch, "given"), Path(scratch, "made")
        for text_name, text in texts.items():
            _write_inside(folder, text_name, text)
        given.write_bytes(FileDescriptorSet(file=compiled.values()).SerializeToString())
        arguments = [
            f"-I{folder}",
            f"--descriptor_set_in={given}",
            f"-o{made}",
            "--include_imports",
            str(folder / name),
        ]
        protoc = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "grpc_tools.protoc", *arguments),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        _, complaint = await protoc.communicate()
        if protoc.returncode not in (0, 1):  # Killed, say: the schema is not to blame.
            raise Unavailable(f"protoc ended with status {protoc.returncode}")
        if protoc.returncode:
            raise ValueError(" ".join(complaint.decode(errors="replace").replace(f"{folder}/", "").split()))
        return {file.name: file for file in FileDescriptorSet.FromString(made.read_bytes()).file if file.name in texts}


def _write_inside(folder: Path, name: str, text: str) -> None:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or any(mark in name for mark in "\\:"):
        raise ValueError(f"the reference {name!r} is not a plain relative path")
    try:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise ValueError(f"the reference {name!r} collides with another") from None
