import re

import kubernetes_validate
import pytest
import yaml

from tests.support import ROOT
from tests.support.server import tritonpipe
from tritonpipe.deploy.manifests import manifests, to_yaml
from tritonpipe.deploy.plan import DeployOptions, Plan
from tritonpipe.errors import ConfigError
from tritonpipe.repository.spec_file import load_spec

DEFAULT = ROOT / "pipelines.yaml"


def deployed(spec=DEFAULT, **options):
    text = to_yaml(manifests(Plan.of(load_spec(spec), DeployOptions(**options))))
    return {document["kind"]: document for document in yaml.safe_load_all(text)}


def pod(found):
    return found["Deployment"]["spec"]["template"]["spec"]


def spec_with(folder, **keys):
    objects = {"task": "detection", "model": "facebook/detr-resnet-50", **keys}
    (folder / "pipelines.yaml").write_text(yaml.safe_dump({"pipelines": {"objects": objects}}))
    return folder / "pipelines.yaml"


def validate(document, version="1.37"):
    kubernetes_validate.validate(document, version, strict=True)


@pytest.mark.parametrize("version", ["1.28", "1.37"])
def test_the_manifests_fit_the_schemas_of_kubernetes(version):
    found = deployed(namespace="ml", key_secret="key", hf_secret="hub", models_claim="weights")
    assert len(found) == 5
    for document in found.values():
        validate(document, version)
        assert document["metadata"]["namespace"] == "ml"


def test_rest_adds_a_port_that_the_pod_serves_and_waits_for():
    found = deployed(rest=True, key_secret="key")
    for document in found.values():
        validate(document)
    [container] = pod(found)["containers"]
    assert container["args"][-1] == "--rest"
    assert {"name": "rest", "containerPort": 8080} in container["ports"]
    assert {"name": "rest", "port": 8080, "targetPort": "rest"} in found["Service"]["spec"]["ports"]
    assert container["startupProbe"]["httpGet"] == {"path": "/health", "port": 8080}
    assert "8080" not in str(deployed()["Service"])
    with pytest.raises(ValueError, match="--rest does not go with --kserve"):
        deployed(rest=True, kserve=True)


def test_the_schemas_would_notice_a_misspelt_field():
    found = deployed()
    pod(found)["containers"][0]["readynessProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(found["Deployment"])


def test_the_objects_refer_to_each_other():
    found = deployed(name="shop", min_replicas=3)
    template, scaler = found["Deployment"]["spec"]["template"], found["HorizontalPodAutoscaler"]
    labels, [container] = template["metadata"]["labels"], pod(found)["containers"]
    assert found["Service"]["spec"]["selector"] == labels
    for kind in ("Deployment", "PodDisruptionBudget"):
        assert found[kind]["spec"]["selector"]["matchLabels"] == labels
    assert scaler["spec"]["scaleTargetRef"]["name"] == found["Deployment"]["metadata"]["name"]
    assert (scaler["spec"]["minReplicas"], scaler["spec"]["maxReplicas"]) == (3, 6)
    targets = [port["targetPort"] for port in found["Service"]["spec"]["ports"]]
    assert targets == [port["name"] for port in container["ports"]]
    assert container["readinessProbe"]["httpGet"] == {"path": "/v2/health/ready", "port": 8000}
    volumes = {volume["name"]: volume for volume in pod(found)["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    assert mounted["/dev/shm"]["emptyDir"]["medium"] == "Memory"
    assert volumes["repository"]["configMap"]["name"] == found["ConfigMap"]["metadata"]["name"]


def test_the_pod_finds_the_rendered_repository_where_its_command_looks(tmp_path):
    found = deployed(cpus=2)
    [container], volume = pod(found)["containers"], pod(found)["volumes"][0]
    mount = tmp_path / container["volumeMounts"][0]["mountPath"].lstrip("/")
    for item in volume["configMap"]["items"]:
        assert re.fullmatch(r"[-._a-zA-Z0-9]{1,253}", item["key"])
        (mount / item["path"]).parent.mkdir(parents=True, exist_ok=True)
        (mount / item["path"]).write_text(found["ConfigMap"]["data"][item["key"]])

    def files(folder):
        return {
            path.relative_to(folder): path.read_bytes() for path in folder.glob("*/**/*.p*[ty]")
        }

    repository = tmp_path / container["args"][container["args"].index("--repo") + 1].lstrip("/")
    assert files(repository) == files(ROOT / "model_repository") != {}
    assert tritonpipe("check", repository).returncode == 0


@pytest.mark.parametrize(
    ("device", "asked", "expected"),
    [("auto", None, "1"), ("cpu", None, None), ("cuda:2", None, "3"), ("cuda", 0, None)],
)
def test_the_spec_decides_on_gpus_unless_told(tmp_path, device, asked, expected):
    found = deployed(spec_with(tmp_path, device=device), gpus=asked)
    assert pod(found)["containers"][0]["resources"]["limits"].get("nvidia.com/gpu") == expected
    assert ("KIND_GPU" in str(found["ConfigMap"])) == (device == "cuda:2")


def test_too_few_gpus_are_refused(tmp_path):
    with pytest.raises(ConfigError, match="needs --gpus 3"):
        deployed(spec_with(tmp_path, device="cuda:2"), gpus=1)


def test_local_weights_come_from_a_claim_and_labels_stay_text(tmp_path):
    labels = "人\n---\nkind: Secret\n$(HOME) \"x\": 'y' \n"
    (tmp_path / "names.txt").write_text(labels)
    found = deployed(spec_with(tmp_path, model="w/ssd.tflite", labels="names.txt"))
    assert labels in found["ConfigMap"]["data"].values()
    assert pod(found)["volumes"][-1]["persistentVolumeClaim"]["claimName"] == "tritonpipe-models"
    assert "persistentVolumeClaim" not in str(deployed())


def test_a_changed_spec_rolls_the_pods(tmp_path):
    pods = [pod(deployed(spec_with(tmp_path, top_k=top_k))) for top_k in (5, 5, 6)]
    assert pods[0] == pods[1] != pods[2]


def test_the_predictor_of_an_inference_service_is_a_valid_pod():
    found = deployed(kserve=True, key_secret="key")
    assert set(found) == {"ConfigMap", "InferenceService"}
    service = found["InferenceService"]
    scaling = ("minReplicas", "maxReplicas", "scaleMetric", "scaleTarget", "deploymentStrategy")
    rest = {key: v for key, v in service["spec"]["predictor"].items() if key not in scaling}
    validate({"apiVersion": "v1", "kind": "Pod", "metadata": service["metadata"], "spec": rest})
    assert rest["containers"][0]["name"] == "kserve-container"


def test_an_inference_service_speaks_v2_and_is_public_only_if_asked():
    service = deployed(kserve=True)["InferenceService"]
    [container] = service["spec"]["predictor"]["containers"]
    assert container["env"] == [{"name": "PROTOCOL", "value": "v2"}]
    assert service["metadata"]["labels"]["networking.kserve.io/visibility"] == "cluster-local"
    assert "visibility" not in str(deployed(kserve=True, public=True))


@pytest.mark.parametrize("kserve", [False, True])
def test_the_key_and_the_hub_token_come_from_secrets(kserve, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_example")
    found = deployed(kserve=kserve, key_secret="key", hf_secret="hub")
    spec = found["InferenceService"]["spec"]["predictor"] if kserve else pod(found)
    [container] = spec["containers"]
    assert {v["name"]: v["valueFrom"] for v in container["env"] if "valueFrom" in v} == {
        "TRITONPIPE_API_KEY": {"secretKeyRef": {"name": "key", "key": "api-key"}},
        "HF_TOKEN": {"secretKeyRef": {"name": "hub", "key": "hf-token"}},
    }
    assert "hf_example" not in str(found)
    assert "command" not in container  # It would skip NVIDIA's entry point.


@pytest.mark.parametrize(("gpus", "limits"), [(1, {"maxSurge": 0, "maxUnavailable": 1}), (0, None)])
def test_an_update_stops_a_pod_first_only_if_it_holds_a_gpu(gpus, limits):
    spec = deployed(gpus=gpus)["Deployment"]["spec"]
    predictor = deployed(gpus=gpus, kserve=True)["InferenceService"]["spec"]["predictor"]
    for strategy in (spec.get("strategy", {}), predictor.get("deploymentStrategy", {})):
        assert strategy.get("rollingUpdate") == limits


@pytest.mark.parametrize(
    ("options", "remedy", "words"),
    [
        ({"min_replicas": 1}, {"gpus": 0}, "interrupts the service"),
        ({"kserve": True, "public": True}, {"key_secret": "key"}, "give a --key-secret"),
    ],
)
def test_a_risky_choice_gets_a_note(options, remedy, words):
    assert words in str(Plan.of(load_spec(DEFAULT), DeployOptions(**options)).notes())
    assert words not in str(Plan.of(load_spec(DEFAULT), DeployOptions(**options, **remedy)).notes())


def test_the_command_prints_or_saves_and_overwrites_only_its_own(tmp_path):
    spec = spec_with(tmp_path)
    before = spec.read_text()
    printed = tritonpipe("deploy", "--name=y", "--image=example.org/t:1", cwd=tmp_path)
    assert (printed.returncode, printed.stderr) == (0, "")
    assert 'name: "y"' in printed.stdout
    (tmp_path / "y.yaml").write_text(printed.stdout)
    assert tritonpipe("deploy", "--name=y", "--kserve", "--out=.", cwd=tmp_path).returncode == 0
    assert "InferenceService" in (tmp_path / "y.yaml").read_text()
    assert tritonpipe("deploy", "--out", spec, cwd=tmp_path).returncode == 1
    assert spec.read_text() == before


@pytest.mark.parametrize("flag", ["--name=My_App", "--max-replicas=1", "--public"])
def test_a_choice_that_cannot_work_is_wrong_usage(flag):
    done = tritonpipe("deploy", flag)
    assert (done.returncode, done.stdout) == (2, "")
    assert flag.partition("=")[0] in done.stderr
