"""The manifests on a real kube-apiserver, which checks much that the schemas can't."""

import json

import pytest
import yaml

from tests.support import ROOT
from tests.support.cluster import running_cluster, until
from tritonpipe.deploy.manifests import manifests, to_yaml
from tritonpipe.deploy.plan import DeployOptions, Plan
from tritonpipe.repository.spec_file import load_spec

EVERYTHING = {"key_secret": "key", "hf_secret": "hub", "models_claim": "weights"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as running:
        # The strictest of the Pod Security Standards.
        labels = {f"pod-security.kubernetes.io/{m}": "restricted" for m in ("enforce", "warn")}
        metadata = {"name": "ml", "labels": labels}
        running.apply(json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        yield running


def documents(namespace="ml", **options):
    plan = Plan.of(
        load_spec(ROOT / "pipelines.yaml"), DeployOptions(namespace=namespace, **options)
    )
    return {document["kind"]: document for document in manifests(plan)}


def text(found):
    return to_yaml(list(found.values()))


@pytest.mark.parametrize(
    "options",
    [{"name": "y", "gpus": 0}, {"name": "n" * 40, "gpus": 2, "memory": "1.5Gi", **EVERYTHING}],
)
def test_every_object_is_accepted_and_the_repository_arrives_unchanged(cluster, options):
    found = documents(**options)
    assert cluster.apply(text(found)).stdout.count("serverside-applied") == 5
    stored = cluster.get("configmap", found["ConfigMap"]["metadata"]["name"], "--namespace=ml")
    assert stored["data"] == found["ConfigMap"]["data"]


def test_an_update_applies_and_leaves_the_autoscalers_count(cluster):
    cluster.apply(text(documents(name="shop", gpus=0)))
    cluster.kubectl("scale", "deployment/shop", "--replicas=3", "--namespace=ml")
    cluster.apply(text(documents(name="shop", gpus=1, cpus=8, **EVERYTHING)))
    spec = cluster.get("deployment/shop", "--namespace=ml")["spec"]
    assert spec["replicas"] == 3
    assert spec["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}


def test_a_predictor_is_accepted_as_the_deployment_that_kserve_makes_of_it(cluster):
    service = documents(name="served", kserve=True, **EVERYTHING)["InferenceService"]
    pod, metadata = dict(service["spec"]["predictor"]), service["metadata"]
    for key in ("minReplicas", "maxReplicas", "scaleMetric", "scaleTarget"):
        del pod[key]
    spec = {
        "strategy": pod.pop("deploymentStrategy"),
        "selector": {"matchLabels": metadata["labels"]},
        "template": {"metadata": {"labels": metadata["labels"]}, "spec": pod},
    }
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
    cluster.apply(to_yaml([deployment]), "--dry-run=server")


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("maxUnavailable: 1", "maxUnavailable: 0", "may not be 0"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ],
)
def test_the_api_server_refuses_a_faulty_manifest(cluster, right, wrong, words):
    faulty = yaml.safe_dump(documents()["Deployment"]).replace(right, wrong)
    done = cluster.apply(faulty, "--dry-run=server", check=False)
    assert done.returncode != 0
    assert words in done.stderr


@pytest.mark.slow
def test_an_update_finishes_on_a_cluster_with_no_spare_gpu(tmp_path):
    with running_cluster(tmp_path) as cluster:
        cluster.start_controllers()
        room = {"cpu": "64", "memory": "64Gi", "pods": "9", "nvidia.com/gpu": "2"}
        node = {"metadata": {"name": "gpus"}, "status": {"capacity": room}}
        node = json.dumps({"apiVersion": "v1", "kind": "Node", **node})
        cluster.kubectl("create", "--filename=-", input=node)
        serving = []

        def runs(image):
            ready = act_as_the_kubelet(cluster)
            serving.append(len(ready))
            return ready == [image, image]

        cluster.apply(text(documents("default", image="ours:1")))
        cluster.kubectl("scale", "deployment/tritonpipe", "--replicas=2")
        until(lambda: runs("ours:1"))
        serving.clear()
        cluster.apply(text(documents("default", image="ours:2")))
        until(lambda: runs("ours:2"), 60, lambda: cluster.kubectl("get", "pods").stdout)
        assert min(serving) == 1


def act_as_the_kubelet(cluster):
    """Report placed pods as ready, and stopped ones as gone. Returns the ready pods' images."""
    ready = []
    for pod in cluster.get("pods")["items"]:
        name = f"pod/{pod['metadata']['name']}"
        if "deletionTimestamp" in pod["metadata"]:
            cluster.kubectl("delete", name, "--force", "--ignore-not-found")
        elif pod["status"]["phase"] == "Running":
            ready.append(pod["spec"]["containers"][0]["image"])
        elif "nodeName" in pod["spec"]:
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            patch = json.dumps({"status": status})
            cluster.kubectl("patch", name, "--subresource=status", f"--patch={patch}")
    return ready
