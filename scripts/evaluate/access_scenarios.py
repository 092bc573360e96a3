"""Writes a month of a synthetic cluster as an audit log, and reports what `wardkeep access replay` makes of it.

Usage: access_scenarios.py WARDKEEP [SEED [LOG]]. With LOG, the log is kept there. Needs only Python 3.12.

Unlike examples/access_quality it knows nothing of Wardkeep's types: it sees what a user of the command sees.
"""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

MINUTE, HOUR, DAY = 60, 3600, 86400
START, DAYS, LEARNING = 1_799_020_800, 28, 3 * DAY
EPISODES = 40
WORDS = ["db", "redis", "smtp", "oauth", "stripe", "kafka", "ldap", "sentry", "jwt", "search", "registry", "webhook"]
ENDINGS = ["password", "token", "credentials", "key", "tls"]
TEAMS = ["cart", "billing", "search", "identity", "media", "ledger", "mail", "maps", "chat", "ads", "risk", "fleet"]

type Secret = tuple[str, str]


@dataclass
class Request:
    at: float
    family: str
    episode: int | None
    user: str
    secret: Secret
    event: str


@dataclass
class Cluster:
    dice: random.Random
    requests: dict[str, Request] = field(default_factory=dict)
    family: str = ""
    episode: int | None = None
    users: int = 0

    def ask(self, at: float, user: str, verb: str, secret: Secret, code: int = 200, query: str = "") -> None:
        """An empty name lists a namespace, and an empty namespace the cluster."""
        namespace, name = secret
        key = str(uuid.UUID(int=self.dice.getrandbits(128)))
        time = f"{datetime.fromtimestamp(START + at, UTC):%FT%T.%f}Z"
        account = user.startswith("system:")
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}"] if account else ["staff"]
        target = {"resource": "secrets", "namespace": namespace, "name": name, "apiVersion": "v1"}
        path = "/api/v1" + (f"/namespaces/{namespace}" if namespace else "") + "/secrets" + (f"/{name}" if name else "")
        event = {
            "kind": "Event",
            "apiVersion": "audit.k8s.io/v1",
            "level": "Metadata",
            "auditID": key,
            "stage": "ResponseComplete",
            "requestURI": path + query,
            "verb": verb,
            "user": {"username": user, "uid": key[:13], "groups": [*groups, "system:authenticated"]},
            "sourceIPs": ["10.0.3.7"],
            "userAgent": "kubectl/v1.34.3 (linux/amd64) kubernetes/df11db1",
            "objectRef": {key: value for key, value in target.items() if value},
            "responseStatus": {"metadata": {}, "code": code},
            "requestReceivedTimestamp": time,
            "stageTimestamp": time,
            "annotations": {
                "authorization.k8s.io/decision": "forbid" if code == 403 else "allow",
                "authorization.k8s.io/reason": "" if code == 403 else 'RBAC: allowed by RoleBinding "read/team"',
            },
        }
        line = json.dumps(event, separators=(",", ":"))
        self.requests[key] = Request(at, self.family, self.episode, user, secret, line)

    def read(self, at: float, user: str, secrets: list[Secret], gap: float, code: int = 200) -> float:
        for secret in secrets:
            self.ask(at, user, "get" if secret[1] else "list", secret, code)
            at += gap * self.dice.uniform(0.5, 1.5)
        return at

    def times(self, gap: float, since: float = 0) -> list[float]:
        at, times = since + self.dice.uniform(0, min(gap, DAY)), []
        while at < DAYS * DAY:
            times.append(at)
            at += gap * self.dice.uniform(0.6, 1.4)
        return times

    def office_hours(self, a_day: int, since: int = 0) -> list[float]:
        days = [day for day in range(since, DAYS) if day % 7 < 5]
        return [day * DAY + self.dice.uniform(9, 18) * HOUR for day in days for _ in range(self.dice.randint(0, a_day))]

    def account(self, namespace: str) -> str:
        self.users += 1
        return f"system:serviceaccount:{namespace}:account-{self.users}"

    def person(self) -> str:
        self.users += 1
        return f"person-{self.users}@example.com"

    def some(self, secrets: list[Secret], least: int, most: int) -> list[Secret]:
        return self.dice.sample(secrets, min(len(secrets), self.dice.randint(least, most)))

    def suffix(self, letters: str) -> str:
        return "".join(self.dice.choices(letters, k=10))


def secrets_of(*teams: str) -> list[Secret]:
    return [(team, f"{word}-{ending}") for team in teams for word in WORDS for ending in ENDINGS]


def in_use(*teams: str) -> list[Secret]:
    """The twelve Secrets of a team that its people work with."""
    return secrets_of(*teams)[::5]


def application(c: Cluster, team: str) -> tuple[str, list[Secret]]:
    user, own = c.account(team), c.some(secrets_of(team), 1, 5)
    for at in c.times(c.dice.choice([2, 12]) * HOUR):
        c.read(at, user, own, 0.05)
    return user, own


def engineer(c: Cluster, team: str, since: int = 0) -> tuple[str, list[Secret]]:
    user = c.person()
    for at in c.office_hours(4, since):
        c.read(at, user, [(team, "")] * (c.dice.random() < 0.3) + c.some(in_use(team), 1, 3), 40)
    return user, in_use(team)


def pipeline(c: Cluster, team: str, teams: int = 2, burst: int = 20) -> tuple[str, list[Secret]]:
    user, pool = c.account("ci"), in_use(team, *c.dice.sample(TEAMS, teams - 1))
    for at in c.office_hours(5):
        c.read(at, user, c.some(pool, burst // 2, burst), 0.2)
    return user, pool


def controllers(c: Cluster) -> None:
    for scope in ["", "", "", *TEAMS[:3]]:
        user = c.account("platform")
        for at in c.times(DAY):
            c.ask(at, user, "list", (scope, ""), query="?limit=500&resourceVersion=0")
        for at in c.times(30 * MINUTE):
            c.ask(at, user, "watch", (scope, ""), query="?watch=true")
        for at in c.times(8 * HOUR, DAY * 2):
            for secret in c.some(secrets_of(scope or c.dice.choice(TEAMS)), 1, 12):
                c.ask(at, user, c.dice.choice(["get", "update"]), secret)


def ci_bursts(c: Cluster) -> None:
    for teams, burst in [(1, 10), (3, 30), (6, 20), (6, 60), (12, 40), (12, 140)]:
        pipeline(c, c.dice.choice(TEAMS), teams, burst)


def ci_in_every_namespace(c: Cluster) -> None:
    user, pool = c.account("ci"), secrets_of(*TEAMS[:5])
    for at in c.times(6 * HOUR):
        c.read(at, user, pool, 0.05)


def helm(c: Cluster) -> None:
    for selector in ["?labelSelector=owner%3Dhelm", ""]:
        user, revisions = c.account("ci"), defaultdict[Secret, int](int)
        for at in sorted(c.office_hours(24)):
            team, release = c.dice.choice(TEAMS[:6]), c.dice.choice(WORDS[: 4 + int(at / DAY / 4)])
            revisions[team, release] += 1
            names = [f"sh.helm.release.v1.{release}.v{revisions[team, release] - back}" for back in (0, 1, 10)]
            c.ask(at, user, "list", (team, ""), query=selector)
            c.ask(at + 1, user, "create", (team, names[0]), 201)
            for step, (verb, name) in enumerate(zip(["update", "update", "delete"], names, strict=True)):
                if int(name.rsplit(".v", 1)[1]) > 0:
                    c.ask(at + 2 + step, user, verb, (team, name))


def hash_suffixes(c: Cluster) -> None:
    for letters in ["0123456789abcdef", "bcdfghkmt2456789"]:
        for count, gap in [(1, 4 * HOUR), (3, DAY), (6, 2 * DAY), (12, DAY), (25, 8 * HOUR)]:
            team = c.dice.choice(TEAMS)
            user, bases = c.account(team), c.some(secrets_of(team), count, count)
            for at in c.times(gap):
                current = [(team, f"{name}-{c.suffix(letters)}") for _, name in bases]
                for again in range(3):
                    c.read(at + again * gap / 6, user, current, 0.1)


def weekly_jobs(c: Cluster) -> None:
    """Those that first run after learning take no more than a new application would."""
    for day in range(14):
        team = c.dice.choice(TEAMS)
        taken = c.some(secrets_of(team), 2, 6) if day % 7 > 2 else [("", ""), *c.some(secrets_of(*TEAMS), 5, 40)]
        user = c.account(team)
        for at in range(day % 7 * DAY + 2 * HOUR, DAYS * DAY, 7 * DAY):
            c.read(at, user, taken, 0.5)


def new_colleagues(c: Cluster) -> None:
    for team in TEAMS:
        for since in [0, 0, 0, c.dice.randint(5, 20)]:
            engineer(c, team, since)


def on_call(c: Cluster) -> None:
    for team in TEAMS:
        user, _ = engineer(c, team)
        for day in c.dice.sample(range(4, DAYS), 2):
            other = c.dice.choice(TEAMS)
            c.read(day * DAY + 3 * HOUR, user, [(other, ""), *c.some(in_use(other, team), 2, 8)], 2 * MINUTE)


def restart(c: Cluster) -> None:
    for user, own in [application(c, team) for team in TEAMS * 10]:
        for day in [9, 17]:
            for crash in range(4):
                c.read(day * DAY + 4 * HOUR + crash * 10, user, own, 0.01)


BENIGN: dict[str, Callable[[Cluster], None]] = {
    "Controllers that list and watch": controllers,
    "CI bursts": ci_bursts,
    "CI that reads 300 Secrets a run": ci_in_every_namespace,
    "Helm's release Secrets": helm,
    "Names with hash suffixes": hash_suffixes,
    "Weekly jobs": weekly_jobs,
    "Teams with a new colleague": new_colleagues,
    "On call at night": on_call,
    "All restarting together": restart,
}


def misuse(c: Cluster, kind: str, episode: int) -> None:
    team = c.dice.choice(TEAMS)
    c.family, c.episode = "", None
    user, own = (
        (c.person(), []) if "fresh" in kind else [application, application, engineer, pipeline][episode % 4](c, team)
    )
    c.family, c.episode = kind, episode
    at, others = c.dice.uniform(5, 18) * DAY, [it for it in TEAMS if it not in {team, *(ns for ns, _ in own)}]
    near, far = [it for it in secrets_of(team) if it not in own], secrets_of(*others)
    fast = c.dice.choice([0.05, 1, 5, 20])
    match kind:
        case "A stolen token sweeps its namespace":
            c.read(at, user, c.some(near, 30, 30), fast)
        case "The same, of numbered Secrets":
            c.read(at, user, [(team, f"customer-{number}") for number in range(30)], fast)
        case "The same, of names with hash suffixes":
            c.read(at, user, [(team, f"{name}-{c.suffix('0123456789abcdef')}") for _, name in near[:30]], fast)
        case "A slow sweep, 10 minutes to 6 hours apart":
            c.read(at, user, c.some(c.dice.choice([near, far]), 30, 30), c.dice.choice([10, 30, 60, 180, 360]) * MINUTE)
        case "A first cluster-wide list":
            c.read(at, user, [("", "")], 0)
        case "A move into other namespaces":
            loot = [it for other in others for it in c.some(c.dice.choice([secrets_of, in_use])(other), 1, 3)]
            c.read(at, user, loot, fast)
        case "Probing, then reading":
            at = c.read(at, user, c.some(far, 4, 12), fast, 403)
            c.read(at + MINUTE, user, c.some(near, 8, 8), fast)
        case _:
            c.read(at, user, c.some(c.dice.choice([far, in_use(*TEAMS)]), 30, 30), fast)


MISUSE = [
    "A stolen token sweeps its namespace",
    "The same, of numbered Secrets",
    "The same, of names with hash suffixes",
    "A slow sweep, 10 minutes to 6 hours apart",
    "A first cluster-wide list",
    "A move into other namespaces",
    "Probing, then reading",
    "A fresh identity takes everything",
]


def report(requests: list[tuple[Request, bool]]) -> None:
    print("| Benign life | Requests | Denied |\n|---|--:|--:|")
    for family in [*BENIGN, "All"]:
        life = (it for it in requests if it[0].family in (BENIGN if family == "All" else [family]))
        denials = [denied for request, denied in life if request.at >= LEARNING]
        print(f"| {family} | {len(denials)} | {sum(denials)} |")
    print("\n| Misuse | Episodes | Denied | Objects until then: median | Most |\n|---|--:|--:|--:|--:|")
    for family in MISUSE:
        episodes = defaultdict[int | None, list[bool]](list)
        for request, denied in requests:
            if request.family == family:
                episodes[request.episode].append(denied)
        caught = [denials.index(True) + 1 for denials in episodes.values() if any(denials)]
        until = f"{statistics.median_high(caught)} | {max(caught)}" if caught else " | "
        print(f"| {family} | {len(episodes)} | {len(caught)} | {until} |")


def main(wardkeep: str, seed: str = "1", keep: str = "") -> None:
    c = Cluster(random.Random(int(seed)))
    for c.family, live in BENIGN.items():
        live(c)
    for kind in MISUSE:
        for episode in range(EPISODES):
            misuse(c, kind, episode)
    with tempfile.TemporaryDirectory() as folder:
        log = Path(keep or f"{folder}/audit.log")
        log.write_text("".join(it.event + "\n" for it in sorted(c.requests.values(), key=lambda it: it.at)))
        lines = subprocess.check_output([wardkeep, "access", "replay", log, "-o", "json"]).splitlines()
    verdicts = [json.loads(line) for line in lines]
    if len(verdicts) != len(c.requests):
        sys.exit(f"error: {len(c.requests)} requests got {len(verdicts)} verdicts")
    report([(c.requests[it["auditID"]], it["verdict"] == "Deny") for it in verdicts])


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
