"""Every way of signing in, every way for that to fail, and the ACLs that the docs list, on one real broker."""

import asyncio
import logging
import re
import shutil
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest

from stream_cluster import Config, Worker
from stream_cluster.admin.check import Checker, Report, needed_acls
from stream_cluster.errors import StreamClusterError, Unavailable, UsageError
from stream_cluster.kafka.client.client import KafkaClient
from stream_cluster.kafka.errors import AccessDenied
from stream_cluster.local.ports import LOOPBACK, free_ports
from stream_cluster.runtime.tasks import cancel
from tests.support.kafka import oauth
from tests.support.kafka.broker import fresh_name
from tests.support.kafka.security import KEY_PASSWORD, PASSWORD, Grant, secured_broker
from tests.support.workers import PATIENCE_S, Deployment, blobs, events

WRONG_PASSWORD = "wrong-password-d04c"
SECRETS = (PASSWORD, WRONG_PASSWORD, KEY_PASSWORD, oauth.TOKEN_PREFIX, oauth.CLIENT_SECRET)
DOCS = (Path(__file__).parents[2] / "docs" / "security.md").read_text()
LIMITED = {"sasl_plain_username": "limited"}


def provider(name: str) -> dict[str, str]:
    return {"sasl_oauth_token_provider": f"{oauth.__name__}:{name}"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("certificates")) as broker:
        yield broker


@pytest.fixture
def deployment(broker, tmp_path):
    """With 90 events and a bad one waiting."""
    with closing(Deployment(broker.kafka, fresh_name(), tmp_path)) as deployment:
        broker.kafka.create(deployment.topic)
        deployment.send([*events(blobs(90)[0]), b"bad"])
        yield deployment


@pytest.fixture(autouse=True)
def no_secret_is_logged(caplog):
    """As in a program that embeds the worker and logs everything, aiokafka's requests included."""
    for logger in (None, "aiokafka", "stream_cluster"):
        caplog.set_level(logging.DEBUG, logger)
    yield
    assert_no_secret(
        "\n".join(caplog.handler.format(record) + repr(record.args) for record in caplog.get_records("call"))
    )


def assert_no_secret(text: str) -> None:
    assert not [secret for secret in SECRETS if secret in text]


def configure(deployment: Deployment, kafka: dict, **others: object) -> Config:
    deployment.configure(**{f"kafka__{key}": value for key, value in kafka.items()}, **others)
    return Config.load(deployment.config_path)


async def check(config: Config) -> Report:
    with KafkaClient(config.kafka) as cluster:
        return await Checker(cluster, config).run()


def failures(report: Report) -> list[str]:
    return [finding.detail for finding in report.findings if finding.status == "failed"]


@asynccontextmanager
async def running(config: Config):
    task = asyncio.create_task(Worker(config).run())
    try:
        yield task
    finally:
        await cancel(task)


async def until(condition, worker: asyncio.Task) -> None:
    async with asyncio.timeout(PATIENCE_S):
        while not await asyncio.to_thread(condition):
            if (await asyncio.wait([worker], timeout=0.05))[0]:
                worker.result()


async def until_caught_up(deployment: Deployment, worker: asyncio.Task) -> None:
    size = deployment.kafka.size(deployment.topic)
    await until(lambda: deployment.kafka.committed(deployment.group, deployment.topic) == {0: size}, worker)


async def label_everything(deployment: Deployment, config: Config) -> None:
    assert failures(await check(config)) == []
    async with running(config) as worker:
        await until_caught_up(deployment, worker)
    assert [label["id"] for label in deployment.labels()] == list(range(90))
    assert [letter.value() for letter in deployment.kafka.read(deployment.dead_letter_topic)] == [b"bad"]


@pytest.mark.parametrize(
    ("listener", "changes"),
    [
        ("TLS", {}),
        ("MUTUAL", {}),
        ("MISNAMED", {"ssl_check_hostname": False}),
        ("SASL", {"sasl_mechanism": "PLAIN"}),
        ("SASL", {"sasl_mechanism": "SCRAM-SHA-256"}),
        ("SASL", {"sasl_mechanism": "SCRAM-SHA-512"}),
        ("SASL", provider("Valid")),
    ],
    ids=["tls", "mutual", "any-host", "plain", "scram-256", "scram-512", "oauthbearer"],
)
async def test_each_way_of_signing_in_labels_the_stream(broker, deployment, listener, changes):
    await label_everything(deployment, configure(deployment, broker.settings(listener, **changes)))


async def test_large_fetches_and_writes_pass_through_tls(broker, deployment):
    deployment.send(events(blobs(90_000)[0], first_id=90))
    async with running(configure(deployment, broker.settings("TLS"))) as worker:
        await until_caught_up(deployment, worker)
    assert [label["id"] for label in deployment.labels()] == list(range(90_090))


@pytest.mark.parametrize(
    ("listener", "changes", "delivery"),
    [("EXPIRING", {}, "exactly-once"), ("SASL", provider("ShortLived"), "at-least-once")],
    ids=["password", "token"],
)
async def test_a_worker_signs_in_again_when_its_sessions_expire(
    broker, deployment, caplog, listener, changes, delivery
):
    config = configure(deployment, broker.settings(listener, **changes), output__delivery=delivery)
    sent = 90
    async with running(config) as worker:
        await until_caught_up(deployment, worker)
        caplog.clear()
        # More sign-ins than a worker has connections, twice over.
        while sum(message.startswith("Authenticated") for message in caplog.messages) < 14:
            await asyncio.to_thread(deployment.send, events(blobs(30)[0], first_id=sent))
            sent += 30
            await until_caught_up(deployment, worker)
    assert [label["id"] for label in deployment.labels()] == list(range(sent))


NO_CERTIFICATE = {"ssl_certfile": None, "ssl_keyfile": None, "ssl_password": None}
REFUSALS = {
    "plain": ("SASL", {"sasl_plain_password": WRONG_PASSWORD}, "wrong user name or password"),
    "scram": (
        "SASL",
        {"sasl_mechanism": "SCRAM-SHA-512", "sasl_plain_password": WRONG_PASSWORD},
        "wrong user name or password",
    ),
    "token": ("SASL", provider("Expired"), "the token was refused"),
    "mechanism": ("EXPIRING", {"sasl_mechanism": "SCRAM-SHA-256"}, "does not offer"),
    "sasl-unwanted": ("TLS", {"security_protocol": "SASL_SSL"}, "does not use SASL"),
    "other-ca": ("TLS", {"ssl_cafile": "other-ca.pem"}, "is not trusted"),
    "system-cas": ("SASL", {"ssl_cafile": None}, "is not trusted"),
    "host": ("MISNAMED", {}, "is for another host name"),
    "no-certificate": ("MUTUAL", NO_CERTIFICATE, "wants a client certificate"),
    "strange-certificate": (
        "MUTUAL",
        {"ssl_certfile": "stranger.pem", "ssl_keyfile": "stranger.key"},
        "refused the client certificate",
    ),
}
SETBACKS = {
    "tls-missing": ("TLS", {"security_protocol": "PLAINTEXT"}, "right for that port?"),
    "tls-unwanted": ("PLAINTEXT", {"security_protocol": "SSL"}, "right for that port?"),
    "sasl-missing": ("SASL", {"security_protocol": "SSL"}, "does it need SASL?"),
    "provider": ("SASL", provider("Failing"), "kafka.sasl_oauth_token_provider failed"),
    "closed-port": ("PLAINTEXT", None, "connection refused"),
}


async def assert_check_says(config: Config, words: str) -> None:
    report = await check(config)
    [failure] = failures(report)
    causes = {case[-1] for case in (REFUSALS | SETBACKS).values()}
    assert {cause for cause in causes if cause in failure} == {words}, failure
    assert report.exit_code == 1
    assert words in DOCS
    assert_no_secret(failure)


@pytest.mark.parametrize(("listener", "changes", "words"), REFUSALS.values(), ids=REFUSALS)
async def test_a_refusal_ends_check_and_run_with_its_own_cause(broker, deployment, listener, changes, words):
    config = configure(deployment, broker.settings(listener, **changes))
    await assert_check_says(config, words)
    with pytest.raises(StreamClusterError, match=words) as raised:
        await asyncio.wait_for(Worker(config).run(), 30)
    assert raised.value.exit_code == 1


@pytest.mark.parametrize(("listener", "changes", "words"), SETBACKS.values(), ids=SETBACKS)
async def test_run_waits_and_says_why_where_that_may_help(broker, deployment, caplog, listener, changes, words):
    changes = changes or {"bootstrap_servers": f"{LOOPBACK}:{free_ports(1)[0]}"}
    config = configure(deployment, broker.settings(listener, **changes))
    await assert_check_says(config, words)
    async with running(config) as worker:
        await until(lambda: any(words in message and "trying again" in message for message in caplog.messages), worker)


@pytest.mark.parametrize(
    ("listener", "changes", "words"),
    [
        ("MUTUAL", {"ssl_password": WRONG_PASSWORD}, "kafka.ssl_password"),
        ("MUTUAL", {"ssl_password": None}, "kafka.ssl_password"),
        ("TLS", {"ssl_cafile": "absent.pem"}, "kafka.ssl_cafile: can't read"),
        ("TLS", {"ssl_cafile": "client.key"}, "must be PEM"),
        ("SASL", provider("Absent"), "can't use"),
        ("SASL", provider("Paired"), "should return a str, not tuple"),
    ],
)
async def test_unusable_credentials_are_a_usage_error(broker, deployment, listener, changes, words):
    config = configure(deployment, broker.settings(listener, **changes))
    with pytest.raises(UsageError, match=words) as raised:
        await asyncio.wait_for(Worker(config).run(), 30)
    assert_no_secret(str(raised.value))


async def test_renewed_certificates_are_used_without_a_restart(broker, deployment, tmp_path):
    def install(name: str) -> None:
        for kind in ("pem", "key"):
            shutil.copyfile(broker.folder / f"{name}.{kind}", tmp_path / f"own.{kind}")

    install("stranger")
    files = {"ssl_certfile": tmp_path / "own.pem", "ssl_keyfile": tmp_path / "own.key"}
    with KafkaClient(configure(deployment, broker.settings("MUTUAL", **files)).kafka) as cluster:
        (tmp_path / "own.key").write_text("half written")
        with pytest.raises(Unavailable, match="the TLS files changed"):
            await cluster.refresh()
        install("client")
        assert await cluster.partitions(deployment.topic) == [0]


def test_a_token_provider_that_hangs_is_named_and_does_not_hold_up_the_exit(broker, deployment):
    configure(deployment, broker.settings("SASL", **provider("Hanging")))
    assert "kafka.sasl_oauth_token_provider failed with TimeoutError" in deployment.run("check", expect=1).stderr


def documented_grants(topic: str, *, create_topics: bool, delivery: str) -> list[Grant]:
    holding = {"always", f"`kafka.create_topics = {str(create_topics).lower()}`", f'`output.delivery = "{delivery}"`'}
    rows = re.findall(r"^\| (topic|group|transactional id prefix) \| `(.+?)` \| (.+?) \| (.+?) \|$", DOCS, re.MULTILINE)
    written = [name for resource, name, operations, when in rows if when == "always" and "Write" in operations]
    operation, when = re.search(
        r"^\| topic \| each that the worker writes \| (.+?) \| (.+?) \|$", DOCS, re.MULTILINE
    ).groups()
    rows += [("topic", name, operation, when) for name in written]
    return [
        Grant(resource, name.replace("<input.topic>", topic).replace("<name>", f"{topic}.clusters"), operation)
        for resource, name, operations, when in rows
        for operation in operations.split(", ")
        if when in holding
    ]


@pytest.mark.parametrize("delivery", ["at-least-once", "exactly-once"])
@pytest.mark.parametrize("create_topics", [True, False])
async def test_the_documented_acls_are_enough(broker, deployment, create_topics, delivery):
    kafka = broker.settings("SASL", **LIMITED, create_topics=create_topics)
    config = configure(deployment, kafka, output__delivery=delivery)
    grants = documented_grants(deployment.topic, create_topics=create_topics, delivery=delivery)
    assert set(grants) == {(acl.resource, acl.name, each) for acl in needed_acls(config) for each in acl.operations}
    broker.grant(grants)
    if not create_topics:
        report = await check(config)
        assert ["kafka.create_topics is false" in failure for failure in failures(report)] == [True] * 3
        for blueprint in report.topics:
            deployment.kafka.create(blueprint.name, blueprint.partitions, **blueprint.settings)
    await label_everything(deployment, config)


def assert_names(message: str, grant: Grant) -> None:
    """Kafka hides a topic from whoever may neither read nor write it, so then the denial is of Describe."""
    operation = f"({grant.operation}|Describe)" if grant.operation in ("Read", "Write") else grant.operation
    name = re.escape(grant.name) + ("" if grant.name.endswith(".") else "( |$)")
    assert re.search(f"^access denied: an ACL is missing for {operation} on [a-z ]+ {name}", message), message


EVERY_GRANT = documented_grants("input", create_topics=True, delivery="exactly-once")


@pytest.mark.parametrize(
    "index", range(len(EVERY_GRANT)), ids=[f"{each.operation} {each.name}" for each in EVERY_GRANT]
)
async def test_each_documented_acl_is_needed_and_named(broker, deployment, index):
    config = configure(deployment, broker.settings("SASL", **LIMITED), output__delivery="exactly-once")
    grants = documented_grants(deployment.topic, create_topics=True, delivery="exactly-once")
    missing = grants.pop(index)
    broker.grant(grants)
    report = await check(config)
    assert report.exit_code == 1
    assert_names(failures(report)[0], missing)
    with pytest.raises(AccessDenied) as raised:
        await asyncio.wait_for(Worker(config).run(), PATIENCE_S)
    assert_names(str(raised.value), missing)


@pytest.mark.parametrize(
    ("resource", "suffix", "operation", "delivery"),
    [
        ("topic", "", "Read", "at-least-once"),
        ("topic", ".clusters.labels", "Write", "at-least-once"),
        ("topic", ".clusters.dead-letters", "Write", "exactly-once"),
        ("topic", ".clusters.models", "Read", "at-least-once"),
        ("group", ".clusters", "Read", "at-least-once"),
        ("transactional id prefix", ".clusters.", "Write", "exactly-once"),
    ],
)
async def test_a_withdrawn_acl_ends_the_worker_and_loses_nothing(
    broker, deployment, resource, suffix, operation, delivery
):
    config = configure(deployment, broker.settings("SASL", **LIMITED), output__delivery=delivery)
    broker.grant(documented_grants(deployment.topic, create_topics=True, delivery=delivery))
    withdrawn, kafka = Grant(resource, deployment.topic + suffix, operation), deployment.kafka
    async with running(config) as worker:
        await until_caught_up(deployment, worker)
        broker.withdraw(withdrawn)
        async with asyncio.timeout(30):
            while not (await asyncio.wait([worker], timeout=0.3))[0]:
                deployment.send([*events(blobs(3)[0]), b"bad"])
    assert_names(str(worker.exception()), withdrawn)
    written = len(deployment.labels()) + len(kafka.read(deployment.dead_letter_topic))
    assert kafka.committed(deployment.group, deployment.topic)[0] <= written


def test_the_commands_use_a_mounted_secret_and_never_show_it(broker, deployment, tmp_path, monkeypatch):
    (secrets := tmp_path / "secrets").mkdir()
    monkeypatch.setenv("STREAM_CLUSTER_SECRETS_DIR", str(secrets))
    (secrets / "kafka.sasl_plain_password").write_text(f"{WRONG_PASSWORD}\n")
    configure(deployment, broker.settings("SASL", **LIMITED, sasl_plain_password=None), log__level="debug")
    refusals = [deployment.run(command, expect=1) for command in ("check", "run")]
    assert all("wrong user name or password" in done.stderr for done in refusals)

    (secrets / "kafka.sasl_plain_password").write_text(f"{PASSWORD}\n")
    broker.grant(documented_grants(deployment.topic, create_topics=True, delivery="at-least-once"))
    worker = deployment.start()
    deployment.until_caught_up()
    pages = [worker.get(path) for path in ("/", "/api/status", "/api/dashboard", "/metrics")]
    reports = [*refusals, deployment.run("check", "--json"), deployment.run("models", "show", "--json")]
    broker.withdraw(Grant("group", deployment.group, "Read"))
    assert worker.exit_code(30) == 1
    assert (
        worker.log.splitlines()[-1] == f"error: access denied: an ACL is missing for Read on group {deployment.group}"
    )

    models = [repr(record.value()) for record in deployment.kafka.read(deployment.models_topic)]
    assert_no_secret("\n".join([worker.log, *pages, *models, *(done.stdout + done.stderr for done in reports)]))
