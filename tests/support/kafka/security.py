"""One real broker with a listener for each way of signing in, and ACLs."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from stream_cluster.local.brokers import LocalBrokers, local_brokers
from stream_cluster.local.ports import LOOPBACK
from tests.support.kafka.broker import Judge

PASSWORD = "sasl-password-5f3e"
KEY_PASSWORD = "key-password-91ab"
SESSION_LIFETIME_S = 2

_LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "MISNAMED": "SSL", "SASL": "SASL_SSL", "EXPIRING": "SASL_PLAINTEXT"}
_MODULES = "org.apache.kafka.common.security"
_RESOURCES = {
    "topic": (ResourceType.TOPIC, ResourcePatternType.LITERAL),
    "group": (ResourceType.GROUP, ResourcePatternType.LITERAL),
    "transactional id prefix": (ResourceType.TRANSACTIONAL_ID, ResourcePatternType.PREFIXED),
}
_OPERATIONS = {operation.name.replace("_", ""): operation for operation in AclOperation}


class Grant(NamedTuple):
    """One operation that the user `limited` may perform."""

    resource: str
    name: str
    operation: str

    def fields(self) -> tuple[Any, ...]:
        kind, pattern = _RESOURCES[self.resource]
        operation = _OPERATIONS[self.operation.upper()]
        return kind, self.name, pattern, "User:limited", "*", operation, AclPermissionType.ALLOW


def _key(certificate: trustme.LeafCert, password: str | None = None) -> bytes:
    """In PKCS #8, the only form that Kafka reads."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)


def _write_certificates(folder: Path) -> None:
    ours, other = trustme.CA(), trustme.CA()
    for name, authority in (("ca", ours), ("other-ca", other)):
        authority.cert_pem.write_to_path(folder / f"{name}.pem")
    for name, host in (("broker", LOOPBACK), ("misnamed", "kafka.invalid")):
        issued = ours.issue_cert(host)
        (folder / f"{name}.pem").write_bytes(_key(issued) + issued.cert_chain_pems[0].bytes())
    for name, authority in (("client", ours), ("stranger", other)):
        issued = authority.issue_cert("client.invalid", common_name="trusted")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        (folder / f"{name}.key").write_bytes(_key(issued, KEY_PASSWORD))


def _properties(folder: Path) -> dict[str, object]:
    plain = f'{_MODULES}.plain.PlainLoginModule required user_trusted="{PASSWORD}" user_limited="{PASSWORD}";'
    scram = f"{_MODULES}.scram.ScramLoginModule required;"
    oauth = f'{_MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": folder / "misnamed.pem",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": plain,
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl.oauthbearer.sasl.jaas.config": oauth,
        "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "listener.name.expiring.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.expiring.plain.sasl.jaas.config": plain,
        "listener.name.expiring.plain.connections.max.reauth.ms": 1000 * SESSION_LIFETIME_S,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:trusted",
    }


class SecuredBroker:
    """The judge and the user `trusted` may do anything; the user `limited` only what it is granted."""

    def __init__(self, cluster: LocalBrokers, folder: Path) -> None:
        self.kafka = Judge(cluster.bootstrap)
        self.folder = folder
        self._cluster = cluster

    def settings(self, listener: str, **changes: object) -> dict[str, Any]:
        """The `[kafka]` table that suits the listener, with changes. File names are relative to `folder`."""
        protocol = _LISTENERS.get(listener, listener)
        table = {"bootstrap_servers": self._cluster.addresses(listener), "security_protocol": protocol}
        protocol = changes.get("security_protocol", protocol)
        if protocol.endswith("SSL"):
            table |= {"ssl_cafile": "ca.pem"}
        if listener == "MUTUAL":
            table |= {"ssl_certfile": "client.pem", "ssl_keyfile": "client.key", "ssl_password": KEY_PASSWORD}
        if "sasl_oauth_token_provider" in changes:
            table |= {"sasl_mechanism": "OAUTHBEARER"}
        elif protocol.startswith("SASL"):
            table |= {"sasl_plain_username": "trusted", "sasl_plain_password": PASSWORD}
        return {
            key: str(self.folder / value) if key.endswith("file") else value
            for key, value in (table | changes).items()
            if value is not None
        }

    def grant(self, grants: Iterable[Grant]) -> None:
        grants = list(grants)
        for answer in self.kafka.admin.create_acls([AclBinding(*grant.fields()) for grant in grants]).values():
            answer.result()
        while not all(self._holds(grant) for grant in grants):
            time.sleep(0.02)

    def withdraw(self, grant: Grant) -> None:
        for answer in self.kafka.admin.delete_acls([AclBindingFilter(*grant.fields())]).values():
            assert answer.result()

    def _holds(self, grant: Grant) -> bool:
        return bool(self.kafka.admin.describe_acls(AclBindingFilter(*grant.fields())).result())


@contextmanager
def secured_broker(folder: Path) -> Iterator[SecuredBroker]:
    _write_certificates(folder)
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=trusted,password={PASSWORD}]" for bits in (256, 512)]
    with local_brokers(listeners=_LISTENERS, properties=_properties(folder), format_options=users) as cluster:
        yield SecuredBroker(cluster, folder)
