"""A real Kubernetes control plane on loopback. It has no kubelet, so no container ever starts."""

import json
import os
import secrets
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from tritonpipe.server.addresses import ANY_FREE_PORTS


def until(condition, seconds=90, explain=str):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)


def _need(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}")


class Cluster:
    def __init__(self, folder):
        self._folder, self._config, self._processes = folder, folder / "kubeconfig", []

    def kubectl(self, *arguments, input="", check=True):
        """Only ever this cluster: the user's own kubeconfig is not read."""
        ours = [f"--kubeconfig={self._config}", f"--cache-dir={self._folder / 'cache'}"]
        command = ["kubectl", *ours, "--request-timeout=30s", *arguments]
        # A cloud's kubectl is a wrapper, which may read the variable before it reads the flag.
        env = os.environ | {"KUBECONFIG": str(self._config)}
        done = subprocess.run(command, input=input, env=env, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json").stdout)

    def apply(self, text, *flags, check=True):
        """With the command that the docs give. A warning counts as a failure."""
        strict = ["--server-side", "--validate=strict", "--warnings-as-errors"]
        return self.kubectl("apply", *strict, *flags, "--filename=-", input=text, check=check)

    def start_api(self):
        _need("etcd", "kube-apiserver", "kubectl", "openssl")
        free = ANY_FREE_PORTS.reserved()
        store, peer, port = free.grpc, free.metrics, free.http
        store, peer = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
        key, certificate, tokens = (self._folder / n for n in ("key", "certificate", "tokens"))
        making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
        files = ["-keyout", key, "-out", certificate]
        making = [*making.split(), "subjectAltName=IP:127.0.0.1", *files]
        subprocess.run(making, check=True, capture_output=True)
        token = secrets.token_hex(16)
        tokens.write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self._config.write_text(json.dumps(config))
        self._start(
            "etcd",
            f"--data-dir={self._folder / 'etcd'}",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # It would refuse a loopback address.
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.0.0.0/24",
            # These two wait for controllers that don't run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )
        until(self._ready, explain=self._logs)

    def start_controllers(self):
        """Those that turn a Deployment into pods, and put the pods on nodes."""
        _need("kube-controller-manager", "kube-scheduler")
        flags = [f"--kubeconfig={self._config}", "--secure-port=0", "--leader-elect=false"]
        self._start("kube-controller-manager", *flags, "--controllers=deployment,replicaset")
        self._start("kube-scheduler", *flags)

    def stop(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()

    def _start(self, *command):
        with (self._folder / f"{command[0]}.log").open("wb") as log:
            self._processes.append(subprocess.Popen(command, stdout=log, stderr=log))

    def _ready(self):
        assert all(process.poll() is None for process in self._processes), self._logs()
        return self.kubectl("get", "--raw=/readyz", check=False).returncode == 0

    def _logs(self):
        return "\n".join(path.read_text()[-2000:] for path in self._folder.glob("*.log"))


@contextmanager
def running_cluster(folder):
    cluster = Cluster(folder)
    try:
        cluster.start_api()
        yield cluster
    finally:
        cluster.stop()
