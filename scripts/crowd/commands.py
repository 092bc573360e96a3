"""Times each command that talks to a cluster beside kubectl, at a tenth of the full size and at all of it."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import objects
import populate
from claims import header, row
from objects import BLOCKS, HOME, Workload
from replica import Replica

RUNS = 3

WEB = Workload(9)
POD, NODE, IN_TEAM = WEB.pod(0, 0, {})["metadata"]["name"], objects.node_name(0), f"-n {WEB.namespace}"
PODS = "kubectl get pods -A -o json"
RULE = "kubectl create -f ruling.json"
RULING = """{"apiVersion": "wardkeep.dev/v1alpha1", "kind": "TrustOverride", "metadata": {"generateName": "peer-"},
"spec": {"action": "Exempt", "identity": "nobody"}}"""

# Each command, and the kubectl command that reads or writes the same objects.
COMMANDS = {
    "status -A": "kubectl get riskpolicies,trustoverrides,namespaces -o json",
    f"status {IN_TEAM}": f"kubectl get riskpolicies,trustoverrides,trustprofiles {IN_TEAM} -o json",
    f"explain deployment/{WEB.name} {IN_TEAM}": f"kubectl get riskpolicies,trustprofiles {IN_TEAM} -o json",
    f"explain deployment/{WEB.name} -A": "kubectl get riskpolicies,trustprofiles -A -o json",
    f"explain pod/{POD} {IN_TEAM}": f"{PODS} --field-selector spec.nodeName={NODE}",
    f"explain node/{NODE}": f"{PODS} --field-selector spec.nodeName={NODE}",
    "explain user/person-g": "kubectl get riskpolicies,trustoverrides -o json",
    "explain riskpolicy/default": "kubectl get riskpolicies,trustoverrides,namespaces -o json",
    "exposure -A": PODS,
    "report --scan --html -": PODS,
    "propose": PODS,
    "placement export --nodes nodes.csv --pods pods.csv": "kubectl get pods,nodes -A -o json",
    "doctor": f"kubectl get nodes,pods,deployments,leases -n {HOME} -o json",
    "access model": "kubectl get riskpolicies -o json",
    "api-server-config --url https://127.0.0.1": f"kubectl get secret wardkeep-ca -n {HOME} -o json",
    "accept --all --dry-run": "kubectl get riskpolicies,trustoverrides -o json",
    "accept user/person-g": RULE,
    "confirm user/person-j": RULE,
    "quarantine user/person-m": RULE,
    "exempt user/person-p": RULE,
    f"report-leak secret/{WEB.secrets[0]} {IN_TEAM}": RULE,
    "pause --for 1s": RULE,
}


class Cost(NamedTuple):
    seconds: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu:.2f})"


def run(command: str) -> Cost:
    program, *arguments = command.split()
    program = os.environ["WARDKEEP_BIN"] if program == "wardkeep" else program
    with tempfile.TemporaryFile() as errors:
        started = time.monotonic()
        process = subprocess.Popen([program, *arguments], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        cost = Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime)
        errors.seek(0)
        said = errors.read().decode()
    # No Deployment of Wardkeep's has a pod here, which is for doctor to find.
    is_diagnosis = arguments == ["doctor"] and said.endswith(" failed\n")
    return cost if status == 0 or is_diagnosis else sys.exit(f"error: {command}: {said}")


def measure(blocks: int) -> dict[str, tuple[Cost, Cost]]:
    """The best of several runs of each command and of its peer."""
    best: dict[str, Cost] = {}
    starts = []
    for _ in range(RUNS):
        with ExitStack() as stack:
            replica = Replica(stack)
            starts.append(Cost(replica.ready_seconds, replica.ready_cpu))
    pairs = {f"wardkeep {ours}": peer for ours, peer in COMMANDS.items()}
    watched = "kubectl get pods,nodes,namespaces,deployments,trustprofiles -A -o json"
    Path("ruling.json").write_text(RULING)
    with ExitStack() as stack:
        Replica(stack).hear_agents(blocks)
        for command in dict.fromkeys([watched, *pairs.values(), *pairs]):
            best[command] = min(run(command) for _ in range(RUNS))
    subprocess.run(["kubectl", "delete", "trustoverrides", "--all"], check=True, stdout=subprocess.DEVNULL)
    costs = {f"`{ours.removeprefix('wardkeep ')}`": (best[ours], best[peer]) for ours, peer in pairs.items()}
    return {"The operator, until Ready": (min(starts), best[watched])} | costs


def main() -> None:
    populate.grow(0, 1)
    small = measure(1)
    populate.grow(1, BLOCKS)
    large = measure(BLOCKS)
    header("Wall time (CPU time)", "1,000 pods", "kubectl", "10,000 pods", "kubectl")
    for name in small:
        row(name, *small[name], *large[name])


if __name__ == "__main__":
    main()
