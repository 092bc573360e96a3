"""agents.py PORT PERIOD: stands in for the agents, each with its own bound token and its own TLS connection.

They report on every log that they are assigned: a trusted score where there is a model, and otherwise a sample.
"""

import asyncio
import json
import random
import re
import ssl
import sys
from contextlib import suppress
from pathlib import Path

import objects
from objects import Json


def report(assignment: Json) -> Json:
    said = {"container": assignment["container"], "position": [1, 1], "gap": False, "model": assignment["model"]}
    if assignment["model"]:
        return said | {"assessment": {"score": random.randint(98, 100), "state": "Trusted", "evidence": []}}
    run = objects.lines(random.getrandbits(32))
    shapes = [[shape, run.count(index)] for index, shape in enumerate(objects.SHAPES)]
    return said | {"sample": {"shapes": shapes, "run": run, "cut": False}}


async def converse(bearer: str, port: int, period: float, tls: ssl.SSLContext) -> None:
    head = f"POST /agent/sync HTTP/1.1\r\nHost: operator\r\nAuthorization: Bearer {bearer}\r\nContent-Length: "
    reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls)
    assigned, reports = b"", "[]"
    while True:
        writer.write(f"{head}{len(reports)}\r\n\r\n{reports}".encode())
        answer = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", answer)[0]))
        if answer.startswith(b"HTTP/1.1 200") and body != assigned:
            assigned, reports = body, json.dumps([report(it) for it in json.loads(body)])
        await asyncio.sleep(period)


async def agent(bearer: str, port: int, period: float, tls: ssl.SSLContext) -> None:
    while True:
        await asyncio.sleep(random.uniform(0, period))
        with suppress(OSError, asyncio.IncompleteReadError):
            await converse(bearer, port, period, tls)


async def main(port: int, period: float) -> None:
    tls = ssl.create_default_context(cafile="wardkeep.crt")
    await asyncio.gather(*(agent(bearer, port, period, tls) for bearer in Path("tokens").read_text().split()))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), float(sys.argv[2])))
