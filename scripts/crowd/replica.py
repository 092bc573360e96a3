"""One operator process with the chart's defaults, the agents that report to it, and its gate."""

import base64
import json
import os
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

import objects
import plane
from objects import IDENTITIES, NODES, WORKLOADS

# As often as real agents report.
REPORT_EVERY = 2.0


def until(what: str, holds: Callable[[], bool], seconds: float = 900, pause: float = 1) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"error: not within {seconds} s: {what}")
        time.sleep(pause)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


class Replica:
    def __init__(self, stack: ExitStack) -> None:
        """Starts it, and waits until it is Ready. `stack` stops it."""
        self.stack, self.port, self.metrics_port = stack, free_port(), free_port()
        self.processes: list[subprocess.Popen[bytes]] = []
        self.logs: list[Path] = []
        config = json.loads(subprocess.check_output(["kubectl", "config", "view", "--raw", "-o", "json"]))
        config["users"][0]["user"] = {"token": plane.token("wardkeep-operator")}
        Path("operator.kubeconfig").write_text(json.dumps(config))
        flags = (
            f"--pod-name operator --listen 127.0.0.1:{self.port} --webhook-url https://127.0.0.1:{self.port} "
            f"--metrics-listen 127.0.0.1:{self.metrics_port} --node-learn-for 24h"
        )
        started = time.monotonic()
        command = ["env", "KUBECONFIG=operator.kubeconfig", os.environ["WARDKEEP_BIN"], "operator", *flags.split()]
        self.pid = self.spawn("operator.log", *command)
        until("the operator is Ready", lambda: self.fetch("readyz") is not None, pause=0.05)
        self.ready_seconds, self.ready_cpu = time.monotonic() - started, self.cpu()

    def spawn(self, log: str, *command: str) -> int:
        with open(log, "w") as file:
            process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *command], stderr=file)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        self.processes.append(process)
        self.logs.append(Path(log))
        return process.pid

    def fetch(self, path: str) -> str | None:
        for process in self.processes:
            if process.poll() is not None:
                logs = "".join(line for it in self.logs for line in it.read_text().splitlines(True)[-5:])
                sys.exit(f"error: {process.args!r} has stopped\n{logs}")
        with suppress(OSError), urlopen(f"http://127.0.0.1:{self.metrics_port}/{path}") as answer:
            return str(answer.read().decode())
        return None

    def metric(self, prefix: str) -> float:
        """The sum of the series that begin with `prefix`."""
        lines = (self.fetch("metrics") or "").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(prefix))

    def cpu(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    def mib(self, field: str) -> float:
        """`VmRSS`, its peak `VmHWM`, or `RssAnon`, which leaves out the code."""
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def trusted(self) -> float:
        return self.metric('wardkeep_trust_profiles{state="Trusted"}')

    def hear_agents(self, blocks: int, period: float = REPORT_EVERY) -> None:
        """Waits until their reports have made every workload and node Trusted."""
        authority = plane.call("GET", f"/api/v1/namespaces/{objects.HOME}/secrets/wardkeep-ca")["data"]["ca.crt"]
        Path("wardkeep.crt").write_bytes(base64.b64decode(authority))
        program = str(Path(__file__).with_name("agents.py"))
        self.spawn("agents.log", sys.executable, "-B", program, str(self.port), str(period))
        sockets = Path(f"/proc/{self.pid}/fd")
        until("every agent has called", lambda: len(list(sockets.iterdir())) > blocks * NODES)
        time.sleep(2 * period)
        until("every profile is Trusted", lambda: self.trusted() == blocks * (WORKLOADS + NODES))

    @contextmanager
    def gate(self) -> Iterator[Callable[[bytes], float]]:
        """A function that has a review allowed, straight at the webhook, and says how many seconds that took."""
        found = plane.call("GET", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/wardkeep")
        config = next(it["clientConfig"] for it in found["webhooks"] if it["name"] == "gate.wardkeep.dev")
        url, tls = (
            urlsplit(config["url"]),
            ssl.create_default_context(cadata=base64.b64decode(config["caBundle"]).decode()),
        )
        connection = HTTPSConnection(url.netloc, context=tls)

        def ask(review: bytes) -> float:
            started = time.perf_counter()
            connection.request("POST", url.path, review, {"Content-Type": "application/json"})
            answer = connection.getresponse().read()
            took = time.perf_counter() - started
            return took if b'"allowed":true' in answer else sys.exit(f"error: the gate answered {answer!r}")

        yield ask
        connection.close()

    def teach(self, blocks: int) -> None:
        """Gives every identity its habits, and ends the gate's learning."""
        govern({"access": {"learnFor": "72h"}})
        learned = self.metric("wardkeep_access_decisions_total")
        with self.gate() as ask:
            for identity in range(blocks * IDENTITIES):
                ask(json.dumps(objects.review(identity)).encode())
        if self.metric("wardkeep_access_decisions_total") - learned < blocks * IDENTITIES:
            sys.exit("error: the gate did not judge every identity")
        govern({"access": {"learnFor": "0s"}})


def govern(spec: objects.Json) -> None:
    generation = plane.call("PATCH", plane.POLICY, {"spec": spec})["metadata"]["generation"]

    def is_observed() -> bool:
        return bool(plane.call("GET", plane.POLICY).get("status", {}).get("observedGeneration") == generation)

    until("the operator has seen the policy", is_observed)
