"""The control plane that scripts/lib/crowd.sh started in the current folder."""

import json
import os
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPSConnection, RemoteDisconnected

from objects import HOME, Json, running

POLICY = "/apis/wardkeep.dev/v1alpha1/riskpolicies/default"
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

tls = ssl.create_default_context(cafile="ca.crt")
tls.load_cert_chain("admin.crt", "admin.key")
connections = threading.local()


def call(method: str, path: str, body: Json | None = None, accept: str = "application/json") -> Json:
    if not hasattr(connections, "own"):
        connections.own = HTTPSConnection(os.environ["API_SERVER"].removeprefix("https://"), context=tls)
    form = "application/merge-patch+json" if method == "PATCH" else "application/json"
    try:
        connections.own.request(method, path, body and json.dumps(body), {"Content-Type": form, "Accept": accept})
        response = connections.own.getresponse()
    except (RemoteDisconnected, ssl.SSLEOFError, BrokenPipeError):
        # The API server closes a connection that has been idle.
        del connections.own
        return call(method, path, body, accept)
    answer: Json = json.load(response)
    if response.status >= 300:
        raise RuntimeError(f"{method} {path}: {answer['message']}")
    return answer


def collection(it: Json) -> str:
    root = "/api/v1" if it["apiVersion"] == "v1" else f"/apis/{it['apiVersion']}"
    namespace = it["metadata"].get("namespace")
    return f"{root}{f'/namespaces/{namespace}' if namespace else ''}/{it['kind'].lower()}s"


def path(it: Json) -> str:
    return f"{collection(it)}/{it['metadata']['name']}"


def create(it: Json) -> None:
    """A pod also starts to run."""
    call("POST", f"{collection(it)}?fieldManager=kube-controller-manager&fieldValidation=Ignore", it, METADATA_ONLY)
    if it["kind"] == "Pod":
        status = it | {"spec": {}, "status": running(it)}
        call("PUT", f"{path(it)}/status?fieldManager=kubelet&fieldValidation=Ignore", status, METADATA_ONLY)


def delete(it: Json) -> None:
    call("DELETE", f"{path(it)}?gracePeriodSeconds=0", None, METADATA_ONLY)


def each[T](work: Callable[[T], None], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, items))


def token(account: str, **spec: object) -> str:
    request = {"spec": {"expirationSeconds": 86400, **spec}}
    return str(call("POST", f"/api/v1/namespaces/{HOME}/serviceaccounts/{account}/token", request)["status"]["token"])


def writes() -> list[str]:
    """All that the operator has ever asked the API server to store or delete, from the audit log."""
    with open("audit.jsonl") as log:
        events = [json.loads(line) for line in log if line.endswith("\n")]
    return [f"{it['verb']} {it['objectRef']['resource']}/{it['objectRef'].get('name')}" for it in events]


def stored_mib() -> float:
    """The keys and values in etcd of Wardkeep's resources, and of the ConfigMaps in its namespace."""
    prefixes = ["/registry/wardkeep.dev/", f"/registry/configmaps/{HOME}/"]
    etcdctl = ["etcdctl", "--endpoints=unix://etcd-client:0", "--command-timeout=2m", "get", "--prefix"]
    return sum(len(subprocess.check_output([*etcdctl, prefix])) for prefix in prefixes) / 2**20
