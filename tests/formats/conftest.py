import pytest

from tests.support.formats.codecs import codec_of
from tests.support.formats.registry import fake_registry


@pytest.fixture
async def registry():
    async with fake_registry() as running:
        yield running


@pytest.fixture
async def connect(registry):
    """Makes codecs that use the registry, and closes them after the test."""
    made = []

    def connect(format, length=None, output=None, registry_options=None, **source):
        settings = {"url": registry.url, **(registry_options or {})}
        made.append(codec_of(length, output, format=format, schema_registry=settings, **source))
        return made[-1]

    yield connect
    for codec in made:
        await codec.close()
