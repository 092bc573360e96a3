"""Times `wardkeep access replay -o json` on the log of scripts/evaluate/access_scenarios.py, plain and wrapped.

Usage: audit.py WARDKEEP
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from itertools import batched
from pathlib import Path

from measure import best, header, process, row, write

SCENARIOS = Path(__file__).parent.parent / "scripts/evaluate/access_scenarios.py"


def subscription(events: tuple[bytes, ...]) -> bytes:
    return json.dumps({"logEvents": [{"timestamp": 0, "message": event.decode()} for event in events]}).encode()


def main(wardkeep: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "plain")
        subprocess.run([sys.executable, "-B", SCENARIOS, wardkeep, "1", plain], check=True, stdout=subprocess.DEVNULL)
        events = plain.read_bytes().splitlines()
        wrapped = write(Path(folder, "wrapped"), [subscription(batch) for batch in batched(events, 100)])
        logs = {"JSON lines": plain, "CloudWatch's batches": wrapped}
        times = best(*(partial(process, wardkeep, "access", "replay", log, "-o", "json") for log in logs.values()))
        header("Form", "Events", "MiB", "Events a CPU-second")
        for (name, log), seconds in zip(logs.items(), times, strict=True):
            row(name, f"{len(events):,}", f"{log.stat().st_size >> 20}", f"{len(events) / seconds:,.0f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
