"""The manifests are built and checked against Kubernetes' schemas. No cluster is run."""

import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from flowsieve.settings import Settings
from tests.deploy.stack import compose
from tests.support import ROOT, program


@pytest.fixture(scope="module", params=[[], ["workers", "gpu", "monitoring"]], ids=["base", "all"])
def manifests(request, tmp_path_factory):
    folder = shutil.copytree(ROOT / "deploy", tmp_path_factory.mktemp("k8s") / "deploy")
    top = folder / "kubernetes/kustomization.yml"
    top.write_text(yaml.safe_dump(yaml.safe_load(top.read_text()) | {"components": request.param}))
    built = subprocess.check_output([program("kustomize"), "build", top.parent])
    return list(yaml.safe_load_all(built))


def pods(manifests):
    for one in manifests:
        spec = one["spec"]["jobTemplate"]["spec"] if one["kind"] == "CronJob" else one.get("spec")
        if "template" in (spec or ()):
            yield one["metadata"]["name"], spec["template"]["spec"]


def test_manifests_match_the_schemas(manifests):
    # The Prometheus Operator's kinds have no schema here.
    built_in = [one for one in manifests if not one["apiVersion"].startswith("monitoring.")]
    assert len(built_in) >= 9
    for one in built_in:
        kubernetes_validate.validate(one, kubernetes_validate.latest_version(), strict=True)


def test_pods_are_confined_and_set_only_real_settings(manifests):
    known = {f"FLOWSIEVE_{name.upper()}" for name in [*Settings.model_fields, "secrets_dir"]}
    for _, pod in pods(manifests):
        (container,) = pod["containers"]
        assert pod["securityContext"]["runAsNonRoot"] and pod["enableServiceLinks"] is False
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert {one["name"] for one in container.get("env", [])} <= known
        assert ":" in container["image"]
        assert ("nvidia.com/gpu" in container["resources"]["limits"]) == (
            container["image"].startswith("flowsieve-gpu:")
        )


def test_pods_mount_only_their_own_secrets_and_init_makes_them_all(manifests, tmp_path):
    subprocess.run([sys.executable, ROOT / "deploy/init.py", tmp_path], check=True)
    made = {path.name for name in ("flowsieve", "redis") for path in (tmp_path / name).iterdir()}
    needed = {
        "flowsieve": made - {"users.acl"},
        "flowsieve-worker": {"flowsieve_redis", "flowsieve_metrics_token"},
        "redis": {"users.acl"},
        "train": {"flowsieve_analyst_token"},
    }
    for name, pod in pods(manifests):
        (secret,) = (one["secret"] for one in pod["volumes"] if "secret" in one)
        assert {item["key"] for item in secret["items"]} == needed[name] <= made


def test_the_claim_has_room_for_the_history_and_the_flow_log(manifests):
    (claim,) = (one for one in manifests if one["kind"] == "PersistentVolumeClaim")
    caps = sum(Settings.model_fields[name].default for name in ("history_mb", "flow_log_mb"))
    assert int(claim["spec"]["resources"]["requests"]["storage"].removesuffix("Gi")) * 1024 > caps


def test_redis_is_the_one_that_compose_runs(manifests):
    (config,) = (one for one in manifests if one["kind"] == "ConfigMap")
    assert config["data"]["redis.conf"] == (ROOT / "deploy/redis/redis.conf").read_text()
    pod, service = dict(pods(manifests))["redis"], compose()["services"]["redis"]
    assert {"name": "config", "configMap": {"name": config["metadata"]["name"]}} in pod["volumes"]
    (container,) = pod["containers"]
    assert (container["image"], container["command"]) == (service["image"], service["command"])
    assert container["readinessProbe"]["exec"]["command"][2] == service["healthcheck"]["test"][1]
