"""How long the extender takes to start and to rank nodes that hold 30 pods each, and how much memory it needs.

Usage: placement.py WARDKEEP NODES

The extender is the real process, called over HTTP. The API server is a stand-in that lists made-up nodes and pods,
since a real one needs many minutes and gigabytes to hold them.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from typing import Any
from urllib.parse import parse_qs, urlsplit

from measure import header, row

NODES = int(sys.argv[2]) if len(sys.argv) == 3 else sys.exit(__doc__)
PODS, TENANTS = 30 * NODES, 2 * NODES // 5
# Long enough for several of the extender's five-second passes over all pods.
CALLS, PAUSE = 3_000, 0.005

type Object = dict[str, Any]


def node(number: int) -> Object:
    name = f"ip-10-{number // 250}-{number % 250}-17.eu-west-1.compute.internal"
    return {"metadata": {"name": name}, "status": {"allocatable": {"cpu": "32", "memory": "128Gi"}}}


def pod(number: int) -> Object:
    """Pods are spread as the default scheduler would, so each node has about 30 tenants: the slowest case to rank."""
    rng = Random(number)
    app = f"app-{rng.randrange(5)}"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    return {
        "metadata": {
            "name": f"{app}-{number}",
            "namespace": f"tenant-{rng.randrange(TENANTS)}",
            "uid": f"{number:036}",
            "creationTimestamp": time.strftime("%FT%TZ", time.gmtime(time.time() - rng.expovariate(1e-5))),
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": node(number % NODES)["metadata"]["name"],
            "schedulerName": "wardkeep",
            "containers": [{"name": "main", "resources": {"requests": {"cpu": "500m", "memory": "2Gi"}}}],
            "volumes": [{"name": "keys", "secret": {"secretName": "keys" if number % 10 == 0 else app}}],
        },
        "status": {"phase": "Running"},
    }


def namespace(number: int) -> Object:
    return {"metadata": {"name": f"tenant-{number}"}}


def policy(_: int) -> Object:
    keys = {"name": "keys", "resource": "secrets", "names": ["keys"], "sensitivity": "High"}
    spec = {"namespaceSelector": {}, "mode": "Enforce", "access": {"dataClasses": [keys]}}
    return {"metadata": {"name": "all"}, "spec": spec}


class ApiServer(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = parse_qs(url.query)
        self.send_response(200)
        self.end_headers()
        if "watch" in query:
            threading.Event().wait()
        kinds = {"nodes": (node, NODES), "pods": (pod, PODS), "namespaces": (namespace, TENANTS)}
        make, count = (kinds | {"riskpolicies": (policy, 1)}).get(url.path.rsplit("/")[-1], (pod, 0))
        start = int(query.get("continue", ["0"])[0])
        end = min(start + 500, count)
        metadata = {"resourceVersion": "1", "continue": str(end) if end < count else ""}
        self.wfile.write(json.dumps({"metadata": metadata, "items": [make(it) for it in range(start, end)]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def cpu_seconds(process: int) -> list[float]:
    """Of the main thread, which makes the passes over all pods, and of the others, which answer."""
    threads = {int(it.name): it / "schedstat" for it in Path(f"/proc/{process}/task").iterdir()}
    seconds = {thread: int(path.read_text().split()[0]) / 1e9 for thread, path in threads.items()}
    return [seconds.pop(process), sum(seconds.values())]


def await_ready(extender: subprocess.Popen[bytes], log: Path) -> None:
    while '"ready"' not in (text := log.read_text()):
        if extender.poll() is not None or '"WARN"' in text:
            sys.exit(f"error: the extender did not start: {text[-500:]}")
        time.sleep(0.2)


def measure(extender: subprocess.Popen[bytes], port: int) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    names = json.dumps([node(number)["metadata"]["name"] for number in range(NODES)])
    walls, cpus, first, began = [], [], cpu_seconds(extender.pid), time.perf_counter()
    for number in range(PODS, PODS + CALLS):
        body = f'{{"Pod":{json.dumps(pod(number))},"NodeNames":{names}}}'.encode()
        before, start = cpu_seconds(extender.pid), time.perf_counter()
        connection.request("POST", "/prioritize", body)
        [choice] = json.loads(connection.getresponse().read())
        walls.append(time.perf_counter() - start)
        assert choice["Host"] in names
        time.sleep(PAUSE)
        cpus.append(cpu_seconds(extender.pid)[1] - before[1])

    passes = (cpu_seconds(extender.pid)[0] - first[0]) / (time.perf_counter() - began)
    peak = Path(f"/proc/{extender.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    header(f"One pod among {NODES:,} nodes (ms)", "Median", "99th percentile", "Slowest")
    for name, times in [("From request to answer", walls), ("The extender's CPU time", cpus)]:
        figures = [statistics.median(times), statistics.quantiles(times, n=100)[98], max(times)]
        row(name, *(f"{1000 * figure:.2f}" for figure in figures))
    print(f"\nReady after {sum(first):.2f} s of CPU time.")
    print(f"Peak resident: {int(peak) >> 10} MiB. Following trust and policies: {passes:.1%} of a core.")


def main(binary: str) -> None:
    server, port = ThreadingHTTPServer(("127.0.0.1", 0), ApiServer), free_port()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    config = {
        "current-context": "bench",
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        "clusters": [{"name": "bench", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
        "users": [{"name": "bench", "user": {}}],
    }
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        Path(folder, "kubeconfig").write_text(json.dumps(config))
        environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        command = [binary, "extender", f"--listen=127.0.0.1:{port}", "--metrics-listen=127.0.0.1:0"]
        extender = subprocess.Popen(
            command, env=environment | {"KUBECONFIG": f"{folder}/kubeconfig", "RUST_LOG": "info"}, stderr=log
        )
        try:
            await_ready(extender, Path(log.name))
            measure(extender, port)
        finally:
            extender.kill()
            extender.wait()


if __name__ == "__main__":
    main(sys.argv[1])
