"""The schema cache, and what each way of failing does."""

import datetime
import ipaddress
import ssl
import sys
import traceback

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stream_cluster.errors import StreamClusterError, Unavailable, UsageError
from stream_cluster.formats.blocks import join
from stream_cluster.formats.events import OK, REJECTED, TOMBSTONE
from stream_cluster.formats.registry import schemas
from stream_cluster.formats.samples.survey import survey
from tests.support.formats.codecs import config_of, fetch_and_decode
from tests.support.formats.registry import fake_registry

VECTOR = '{"type": "array", "items": "int"}'
ONE_TWO = b"\4\2\4\0"
SECRET = "hunter2-secret"


async def test_a_schema_is_fetched_once_and_then_outlasts_an_outage(registry, connect):
    codec, value = connect("avro", 2), registry.add(VECTOR) + ONE_TWO
    assert (await fetch_and_decode(codec, value, None, value)).status.tolist() == [OK, TOMBSTONE, OK]
    registry.failure = 503
    assert (await fetch_and_decode(codec, value)).rows.tolist() == [[1, 2]]
    assert len(registry.requests) == 1


@pytest.mark.parametrize("status", [500, 503, 429, 404, 302, 200])
async def test_an_outage_or_a_proxys_page_rejects_nothing(registry, connect, status):
    codec, value = connect("avro", 2), registry.add(VECTOR) + ONE_TWO
    registry.failure = status
    with pytest.raises(Unavailable, match=str(status)):
        await codec.prepare(*join([value]))
    registry.failure = None
    assert (await fetch_and_decode(codec, value)).status.tolist() == [OK]


async def test_a_registry_that_is_down_is_unavailable(connect):
    async with fake_registry() as stopped:
        value = stopped.add(VECTOR) + ONE_TWO
    with pytest.raises(Unavailable, match="does not answer"):
        await connect("avro", 2, registry_options={"url": stopped.url}).prepare(*join([value]))


async def test_an_unknown_id_is_a_rejection_and_is_asked_for_again_later(registry, connect, monkeypatch):
    codec, value = connect("avro", 2), b"\0\0\0\0\1" + ONE_TWO
    assert "does not have schema 1" in (await fetch_and_decode(codec, value)).rejections[0].message
    registry.add(VECTOR)
    assert (await fetch_and_decode(codec, value)).status.tolist() == [REJECTED]
    assert len(registry.requests) == 2  # With the subject, and without.
    monkeypatch.setattr(schemas, "ASK_AGAIN_AFTER_S", 0)
    assert (await fetch_and_decode(codec, value)).status.tolist() == [OK]


async def test_a_full_cache_still_serves_the_whole_block(registry, connect, monkeypatch):
    monkeypatch.setattr(schemas, "CACHED_SCHEMAS", 3)
    codec, values = connect("avro", 2), [registry.add(VECTOR) + ONE_TWO for _ in range(20)]
    for block in (values, values[5:]):
        assert not (await fetch_and_decode(codec, *block)).rejections


async def test_values_that_name_no_usable_schema(registry, connect):
    prefixes = [registry.add('syntax = "proto3";', "PROTOBUF"), registry.add("{"), registry.add('{"type": "what"}')]
    events = await fetch_and_decode(connect("avro", 2), *prefixes, b"\0\xff\0\0\0", b"\0\0", b'{"features": [1, 2]}')
    assert [rejection.kind for rejection in events.rejections.values()] == ["schema"] * 4 + ["malformed"] * 2
    assert "is PROTOBUF, but input.format is avro" in events.rejections[0].message


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize(
    ("credentials", "header"),
    [
        ({"username": "me", "password": SECRET}, "Basic bWU6aHVudGVyMi1zZWNyZXQ="),
        ({"token": SECRET}, f"Bearer {SECRET}"),
    ],
)
async def test_refused_credentials_are_fatal_and_never_shown(registry, connect, status, credentials, header):
    codec, value = connect("avro", 2, registry_options=credentials), registry.add(VECTOR) + ONE_TWO
    registry.failure = status
    with pytest.raises(StreamClusterError, match="credentials") as caught:
        await codec.prepare(*join([value]))
    assert not isinstance(caught.value, Unavailable)
    assert registry.requests[0].headers["Authorization"] == header
    told = "".join(traceback.format_exception(caught.value))
    assert SECRET not in told
    assert header.split()[1] not in told


async def test_a_private_certificate_authority_and_a_client_certificate(connect, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=registry")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, form = tmp_path / "registry.pem", serialization.Encoding.PEM
    private = key.private_bytes(form, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    pem.write_bytes(certificate.public_bytes(form) + private)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    context.load_verify_locations(pem)
    context.verify_mode = ssl.CERT_REQUIRED
    async with fake_registry(ssl=context) as secured:
        value, settings = secured.add(VECTOR) + ONE_TWO, {"url": secured.url}
        with pytest.raises(StreamClusterError, match="ssl_cafile"):
            await connect("avro", 2, registry_options=settings).prepare(*join([value]))
        with pytest.raises(Unavailable, match="ssl_certfile"):
            await connect("avro", 2, registry_options=settings | {"ssl_cafile": pem}).prepare(*join([value]))
        trusting = connect("avro", 2, registry_options=settings | {"ssl_cafile": pem, "ssl_certfile": pem})
        assert (await fetch_and_decode(trusting, value)).status.tolist() == [OK]
        await trusting.close()
    with pytest.raises(UsageError, match="ssl_cafile"):
        connect("avro", 2, registry_options={"ssl_cafile": tmp_path / "absent"})


async def test_a_survey_fetches_schemas_and_registers_none(registry):
    config = config_of({"format": "avro"}, format="avro", schema_registry={"url": registry.url})
    assert (await survey(config, [registry.add(VECTOR) + ONE_TWO])).features.numeric == 2
    assert [request.method for request in registry.requests] == ["GET"]


@pytest.mark.parametrize(("extra", "library"), [("avro", "fastavro"), ("protobuf", "grpc_tools")])
async def test_a_missing_extra_is_named(connect, monkeypatch, extra, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"stream_cluster.formats.{extra}.serde", raising=False)
    with pytest.raises(UsageError, match=rf"\[{extra}\]"):
        connect(extra, 2)
