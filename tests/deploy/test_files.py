"""Each deployment file passes its validator, and agrees with the worker and with the others."""

import json
import re
import shutil
from base64 import b64decode

import kubernetes_validate
import pytest
import yaml

from stream_cluster.config import Config
from stream_cluster.config.sources import DEFAULT_SECRETS_DIR, SECRETS_VARIABLE
from stream_cluster.local.container import IMAGE
from tests.support.deploy import DEPLOY, ROOT, SCRIPTS, output_of
from tests.support.programs import require_program


def test_the_dockerfile_passes_hadolint():
    output_of(SCRIPTS / "hadolint", DEPLOY / "Dockerfile")


def test_the_image_scripts_pass_shellcheck():
    output_of(require_program("shellcheck"), *(DEPLOY / "docker").iterdir(), ROOT / ".ci/run")


def test_compose_is_valid_and_its_services_find_each_other():
    compose = require_program("docker-compose")
    services = yaml.safe_load(output_of(compose, "-f", DEPLOY / "compose/compose.yaml", "config"))["services"]
    [bootstrap] = Config.load(DEPLOY / "compose/config/stream-cluster.toml").kafka.bootstrap_servers

    assert f"INTERNAL://{bootstrap}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert services["kafka"]["image"] == IMAGE
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}


def test_the_systemd_unit_is_valid(tmp_path):
    # The validator insists that the program exists.
    unit = (DEPLOY / "systemd/stream-cluster.service").read_text().replace("/opt/stream-cluster/bin", str(SCRIPTS))
    with_secrets = re.sub(r"^#(?=\w+=)", "", unit, flags=re.MULTILINE)
    (tmp_path / "stream-cluster.service").write_text(with_secrets)
    output_of(
        require_program("systemd-analyze"), "verify", "--recursive-errors=no", "stream-cluster.service", cwd=tmp_path
    )


def build(overlay, tmp_path):
    """The overlay's resources by kind."""
    copy = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "kubernetes")
    shutil.copy(copy / "production/secrets.env.example", copy / "production/secrets.env")
    manifests = output_of(require_program("kustomize"), "build", copy / overlay)
    return {resource["kind"]: resource for resource in yaml.safe_load_all(manifests)}


def config_in_pod(resources, tmp_path, monkeypatch):
    """Lay out the ConfigMap and the Secret as the pod mounts them, and load the config as the worker does."""
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    [worker] = pod["containers"]
    mounts = {mount["name"]: tmp_path / mount["mountPath"].lstrip("/") for mount in worker["volumeMounts"]}
    for volume in pod["volumes"]:
        files = {}
        if "configMap" in volume:
            assert volume["configMap"]["name"] == resources["ConfigMap"]["metadata"]["name"] == "stream-cluster"
            files = resources["ConfigMap"]["data"]
        elif "secret" in volume and "Secret" in resources:
            assert volume["secret"]["secretName"] == resources["Secret"]["metadata"]["name"]
            files = {key: b64decode(value).decode() for key, value in resources["Secret"]["data"].items()}
        mounts[volume["name"]].mkdir(parents=True)
        for name, text in files.items():
            (mounts[volume["name"]] / name).write_text(text)
    monkeypatch.setenv(SECRETS_VARIABLE, f"{tmp_path}{DEFAULT_SECRETS_DIR}")
    return Config.load(f"{tmp_path}{worker['args'][-1]}")


@pytest.mark.parametrize("overlay", ["base", "production"])
def test_kubernetes_resources_are_valid(overlay, tmp_path, monkeypatch):
    resources = build(overlay, tmp_path)
    for resource in resources.values():
        if not resource["apiVersion"].startswith("keda.sh/"):  # The validator has no schemas for extensions.
            kubernetes_validate.validate(resource, "1.33", strict=True)

    pod = resources["Deployment"]["spec"]["template"]
    assert resources["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    assert resources["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    [port] = pod["spec"]["containers"][0]["ports"]
    assert port["containerPort"] == config_in_pod(resources, tmp_path, monkeypatch).http.port


def test_keda_watches_the_workers_group_with_its_credentials(tmp_path, monkeypatch):
    resources = build("production", tmp_path)
    config = config_in_pod(resources, tmp_path, monkeypatch)
    [trigger] = resources["ScaledObject"]["spec"]["triggers"]

    assert config.kafka.sasl_plain_password.get_secret_value() == "change-me"
    assert resources["ScaledObject"]["spec"]["scaleTargetRef"]["name"] == resources["Deployment"]["metadata"]["name"]
    assert trigger["authenticationRef"]["name"] == resources["TriggerAuthentication"]["metadata"]["name"]
    assert trigger["metadata"]["bootstrapServers"] == ",".join(config.kafka.bootstrap_servers)
    assert (trigger["metadata"]["topic"], trigger["metadata"]["consumerGroup"]) == (config.input.topic, config.group)
    for reference in resources["TriggerAuthentication"]["spec"]["secretTargetRef"]:
        assert reference["name"] == resources["Secret"]["metadata"]["name"]
        assert reference["key"] in resources["Secret"]["data"]


def test_prometheus_config_and_alerts_pass_promtool():
    promtool = require_program("promtool")
    output_of(promtool, "check", "config", DEPLOY / "prometheus/prometheus.yml")
    output_of(promtool, "test", "rules", DEPLOY / "prometheus/alerts.test.yml")


def test_each_alert_has_a_unit_test_that_fires_it_and_a_runbook():
    alerts = set(re.findall(r"- alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text()))
    tests = yaml.safe_load((DEPLOY / "prometheus/alerts.test.yml").read_text())["tests"]
    assert {check["alertname"] for test in tests for check in test["alert_rule_test"] if check["exp_alerts"]} == alerts
    assert set(re.findall(r"### (StreamCluster\w+)", (ROOT / "docs/operations.md").read_text())) == alerts


def test_grafana_panels_do_not_overlap():
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    cells = [
        (x, y)
        for at in (panel["gridPos"] for panel in panels)
        for x in range(at["x"], at["x"] + at["w"])
        for y in range(at["y"], at["y"] + at["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert len({panel["id"] for panel in panels}) == len(panels)
