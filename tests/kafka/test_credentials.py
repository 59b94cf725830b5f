"""Sign-ins and certificates as other people's brokers have them."""

import ssl
from contextlib import suppress

import pytest
import trustme
from aiokafka.errors import SaslAuthenticationFailed
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from stream_cluster.config import KafkaConfig
from stream_cluster.errors import Unavailable, UsageError
from stream_cluster.kafka.client.security import Credentials

REQUEST_ID = "[0a1b2c3d-0000-4000-8000-123456789abc]"


def refusal(words):
    config = KafkaConfig(security_protocol="SASL_PLAINTEXT", sasl_plain_username="me", sasl_plain_password="hunter2")
    return Credentials(config).explain(SaslAuthenticationFailed(words), "broker:9098")


@pytest.mark.parametrize("words", ["Too many connects", "Internal error"])
def test_a_busy_broker_is_waited_for(words):
    error = refusal(f"{REQUEST_ID}: {words}")
    assert isinstance(error, Unavailable) and str(error).endswith(f"broker:9098 for now: {words}")


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        (f"{REQUEST_ID}: Access denied", f"{REQUEST_ID}: Access denied)"),
        ("hunter2 is wrong\n", "<secret> is wrong\\n)"),
        (None, "wrong user name or password"),
    ],
)
def test_a_refusal_is_final_and_quotes_the_broker_without_secrets(words, ending):
    error = refusal(words)
    assert not isinstance(error, Unavailable) and str(error).endswith(ending)


def server_without_key_identifier(authority, folder):
    """Strimzi's certificates lack the Authority Key Identifier."""
    issued = authority.issue_cert("broker.invalid")
    full = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes())
    validity = full.not_valid_before_utc, full.not_valid_after_utc
    extensions = [each for each in full.extensions if not isinstance(each.value, x509.AuthorityKeyIdentifier)]
    builder = x509.CertificateBuilder(full.issuer, full.subject, full.public_key(), 1, *validity, extensions)
    signed = builder.sign(serialization.load_pem_private_key(authority.private_key_pem.bytes(), None), hashes.SHA256())
    (folder / "broker.pem").write_bytes(
        issued.private_key_pem.bytes() + signed.public_bytes(serialization.Encoding.PEM)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "broker.pem")
    return context


def shake_hands(client_context, server_context):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(down, up, server_hostname="broker.invalid")
    server = server_context.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 3:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client.getpeercert()


def test_a_certificate_without_a_key_identifier_is_trusted_if_its_authority_is(tmp_path, monkeypatch):
    create_default_context = ssl.create_default_context

    def as_in_python_3_13(*arguments, **options):
        context = create_default_context(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr("ssl.create_default_context", as_in_python_3_13)
    authority, path = trustme.CA(), tmp_path / "ca.pem"
    authority.cert_pem.write_to_path(path)
    ours = Credentials(KafkaConfig(security_protocol="SSL", ssl_cafile=path)).options()["ssl_context"]
    server = server_without_key_identifier(authority, tmp_path)
    with pytest.raises(ssl.SSLCertVerificationError, match="Authority Key Identifier"):
        shake_hands(as_in_python_3_13(cafile=path), server)
    assert shake_hands(ours, server)["subjectAltName"] == (("DNS", "broker.invalid"),)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(ours, server_without_key_identifier(trustme.CA(), tmp_path))


def test_a_tls_file_that_cannot_be_looked_up_is_named(tmp_path):
    # This fails as a path in a closed folder does, and for root too.
    config = KafkaConfig(security_protocol="SSL", ssl_cafile=tmp_path / ("a" * 300))
    with pytest.raises(UsageError, match="ssl_cafile: can't read"):
        Credentials(config)
