import re
import tomllib
from pathlib import Path

import pytest

from stream_cluster.config import Config, ModelConfig, Span, reference
from stream_cluster.errors import UsageError

ROOT = Path(__file__).parents[2]


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "stream-cluster.toml"
    path.write_text('[input]\ntopic = "events"\n[model]\nk = 8\n')
    return path


def test_names_follow_from_the_input_topic():
    config = Config.load(ROOT / "config/minimal.toml")
    assert (config.group, config.labels_topic, config.dead_letter_topic, config.models_topic) == (
        "events.clusters",
        "events.clusters.labels",
        "events.clusters.dead-letters",
        "events.clusters.models",
    )
    assert (config.labels_format, config.refit.rows_needed(config.model)) == ("msgpack", 80)


def test_set_beats_the_environment_which_beats_a_secret_which_beats_the_file(file, tmp_path, monkeypatch):
    assert Config.load(file).model.k == 8
    (secrets := tmp_path / "secrets").mkdir()
    (secrets / "model.k").write_text("7\n")
    (secrets / "..data").mkdir()
    monkeypatch.setenv("STREAM_CLUSTER_SECRETS_DIR", str(secrets))
    assert Config.load(file).model.k == 7
    monkeypatch.setenv("STREAM_CLUSTER_MODEL__K", "6")
    assert Config.load(file).model.k == 6
    assert Config.load(file, ["model.k=5"]).reload().model.k == 5


def test_only_variables_that_look_like_settings_are_read(file, monkeypatch):
    monkeypatch.setenv("STREAM_CLUSTER_PORT", "tcp://127.0.0.1:8080")
    monkeypatch.setenv("STREAM_CLUSTER_SEED", "4")
    assert Config.load(file).seed == 4
    monkeypatch.setenv("STREAM_CLUSTER_MODEL__KK", "4")
    with pytest.raises(UsageError, match=r"model\.kk \(from STREAM_CLUSTER_MODEL__KK\).*did you mean model\.k\?"):
        Config.load(file)


@pytest.mark.parametrize(
    ("override", "key", "expected"),
    [
        ("refit.every=5000", "refit.every", Span(events=5000)),
        ("refit.window=1.5h", "refit.window", Span(seconds=5400)),
        ("refit.every=Never", "refit.every", "never"),
        ('input.features=["a.b", "c"]', "input.features", ("a.b", "c")),
        ("input.features=[a]", "input.features", ("a",)),
        ("input.features=a, b", "input.features", ("a", "b")),
        ("input.features=vector", "input.features", "vector"),
        ('input.topic="007"', "input.topic", "007"),
        ("kafka.bootstrap_servers=a:1,b:2", "kafka.bootstrap_servers", ("a:1", "b:2")),
        ("model.metric=Cosine", "model.scale", "none"),
        ("model.k=auto", "model.k", "auto"),
        ("input.format=json", "labels_format", "json"),
    ],
)
def test_values_as_people_type_them(file, override, key, expected):
    value = Config.load(file, [override])
    for name in key.split("."):
        value = getattr(value, name)
    assert value == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("modle.k=3", "modle.k (from --set): is not a setting; did you mean model.k?"),
        ("topic=a", "did you mean input.topic?"),
        ("model.metric=cosin", "did you mean cosine?"),
        ("model.k=0", "model.k (from --set): should be a whole number from 1"),
        ("model.k=5000", "past the limit of 4,096 clusters"),
        ("input.dimensions=5000", "past the limit of 4,096"),
        ("model.eps=0.5", "model.eps (from --set): has no meaning for minibatch-kmeans"),
        ("model.algorithm=dbscan", "model.k (from {file}): has no meaning for dbscan"),
        (f"model.max_iter={2**63}", "model.max_iter (from --set): should be less than"),
        ("refit.window=soon", "refit.window (from --set): should be a number of events"),
        ("output.topic=events", "output.topic (from --set): is the same topic as input.topic"),
        ("input.topic=my topic", "as Kafka requires"),
        ("input.format=avro", "needs input.schema_registry.url"),
        ("kafka.security_protocol=sasl_ssl", "kafka.sasl_plain_username: is required"),
        ("model.k", "KEY=VALUE"),
        ("kafka.session_timeout=100d", "kafka.session_timeout (from --set): should be between"),
    ],
)
def test_a_mistake_names_the_key_its_source_and_the_way_out(file, override, message):
    with pytest.raises(UsageError, match=re.escape(message.format(file=file))):
        Config.load(file, [override])


@pytest.mark.parametrize(
    "key", ["kafka.sasl_plain_password", "kafka.sasl_password", "kafka.bootstrap_servers", "model.k"]
)
def test_a_misplaced_secret_is_not_repeated(file, key):
    with pytest.raises(UsageError) as error:
        Config.load(file, [f"{key}=user:hunter2@host"])
    assert key in str(error.value) and "hunter2" not in str(error.value)


def test_a_file_from_a_windows_editor_reads_the_same(file):
    expected = Config.load(file).model_dump()
    file.write_bytes(b'\xef\xbb\xbf[Input]\r\nTopic = "events"\r\n\r\n[MODEL]\r\nK = "8"\r\n')
    assert Config.load(file).model_dump() == expected


@pytest.mark.parametrize(("content", "message"), [(b"k = ", "not valid TOML"), ("k = 1".encode("utf-16"), "UTF-8")])
def test_an_unreadable_file_is_named(file, content, message):
    file.write_bytes(content)
    with pytest.raises(UsageError, match=f"{re.escape(str(file))}.*{message}"):
        Config.load(file)


def test_keyword_options_get_the_same_errors():
    with pytest.raises(UsageError, match="did you mean n_init"):
        ModelConfig.of(k=3, ninit=2)


def test_the_reference_is_up_to_date_and_its_defaults_are_the_real_ones():
    example, page = ((ROOT / path).read_text() for path in (reference.EXAMPLE_FILE, reference.MANUAL_PAGE))
    assert (example, page) == (reference.example_file(), reference.manual_page(page))
    uncommented = re.sub(r"^# (\w+ = [^.].*)$", r"\1", example, flags=re.MULTILINE)
    assert Config(**tomllib.loads(uncommented)).model_dump() == Config.load(ROOT / "config/minimal.toml").model_dump()


@pytest.mark.parametrize("option", [{"k_min": 3}, {"k_max": 9}, {"outlier_quantile": 0.9}])
def test_dbscan_refuses_the_options_that_it_would_ignore(option):
    with pytest.raises(UsageError, match="has no meaning for dbscan"):
        ModelConfig.of(algorithm="dbscan", **option)


@pytest.mark.parametrize("span", ["1234567s", "100000.5s", "0.05ms", "1500ms", "90m", "7d"])
def test_a_duration_is_written_so_that_it_reads_back(span):
    config = Config(refit={"window": span})
    assert Config(refit=config.refit.model_dump()).refit.window == config.refit.window
