"""`mmhoi serve` on loopback: its cost over Python, its throughput, overload, and memory."""

import argparse
import os
import re
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from io import BytesIO
from itertools import cycle, islice, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from PIL import Image

from benchmarks.client import Client, serve_command
from benchmarks.photographs import Photographs
from benchmarks.timing import median_seconds, time_command
from mmhoi.apis import HOIInferencer
from mmhoi.structures.hico import hico_vocabulary

CLIENTS = 4
OVERLOAD = 10
OVERLOAD_SECONDS = 15
REQUESTS = 200, 2000  # Memory is read after each.
PHOTOGRAPH_EVERY = 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("part", choices=("speed", "memory"))
    parser.add_argument("--model", default="default")
    parser.add_argument("--images", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)


def run(args: argparse.Namespace) -> dict[str, Any]:
    files = [Path(file) for file in Photographs("test").files[::3][: args.images]]
    images = [file.read_bytes() for file in files]
    with (
        TemporaryDirectory() as name,
        mock.patch.dict(os.environ, MMHOI_CACHE=name),
        serve_command("--model", args.model) as (client, process),
    ):
        if args.part == "memory":
            return _memory(client, process.pid, images)
        folder = Path(name, "photos")
        folder.mkdir()
        for file in files:
            shutil.copy(file, folder)
        inferencer = HOIInferencer(args.model)
        result = _throughput(client, inferencer, folder, images, args)
        result |= _latency(client, inferencer, images)
        return result | _overload(client, images, OVERLOAD * result["served_per_s"])


def _detect(client: Client, image: bytes, *phrases: str) -> None:
    reply = client.detect(image, phrases)
    assert reply.status == 200, reply.content


def _latency(client: Client, inferencer: HOIInferencer, images: list[bytes]) -> dict[str, float]:
    """The two take turns on each image."""
    times = [
        median_seconds(
            partial(inferencer, image), partial(_detect, client, image), repeats=1, warmups=0
        )
        for image in images
    ]
    python, served = (sum(own) / len(images) for own in zip(*times, strict=True))
    return {"python_s": python, "request_s": served, "request_over_python": served / python}


def _throughput(
    client: Client,
    inferencer: HOIInferencer,
    folder: Path,
    images: list[bytes],
    args: argparse.Namespace,
) -> dict[str, float]:
    """Against the command, and against the command less its start-up."""

    def on_folder() -> None:
        with TemporaryDirectory() as out:
            inferencer(folder, out_dir=out)

    def with_clients() -> None:
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(partial(_detect, client), images))

    alone, served = median_seconds(on_folder, with_clients, repeats=args.rounds, warmups=1)
    with TemporaryDirectory() as out:
        arguments = "detect", folder, "--model", args.model, "--out", out
        whole = time_command([sys.executable, "-m", "mmhoi", *arguments]).seconds
    return {
        "command_per_s": len(images) / whole,
        "folder_per_s": len(images) / alone,
        "served_per_s": len(images) / served,
        "served_over_folder": alone / served,
    }


def _overload(client: Client, images: list[bytes], per_second: float) -> dict[str, object]:
    """Send at a fixed rate, whatever the answers are."""

    def timed(image: bytes) -> tuple[int, float]:
        start = time.perf_counter()
        return client.detect(image).status, time.perf_counter() - start

    sent: list[Future[tuple[int, float]]] = []
    start = time.perf_counter()
    with ThreadPoolExecutor(100) as pool:
        for image in islice(cycle(images), round(per_second * OVERLOAD_SECONDS)):
            time.sleep(max(start + len(sent) / per_second - time.perf_counter(), 0))
            sent.append(pool.submit(timed, image))
    replies = [one.result() for one in sent]
    statuses = Counter(status for status, _ in replies)
    refusals = [seconds for status, seconds in replies if status == 503]
    answered_per_s = statuses[200] / (time.perf_counter() - start)
    _detect(client, images[0])
    return {
        "overload_statuses": str(dict(statuses)),
        "overload_answered_per_s": answered_per_s,
        "median_refusal_s": median(refusals),
        "slowest_refusal_s": max(refusals),
    }


def _memory(client: Client, process: int, images: list[bytes]) -> dict[str, float]:
    """Most requests carry a narrow strip, which costs the detector little."""
    strip = BytesIO()
    Image.open(BytesIO(images[0])).resize((320, 8)).save(strip, "JPEG")
    vocabulary = hico_vocabulary()
    verbs = [verb for verb in vocabulary.verbs if verb != "no_interaction"]
    phrases = (f"{verb} a {obj} outside" for obj, verb in product(vocabulary.objects, verbs))
    photographs = cycle(images[: REQUESTS[0] // PHOTOGRAPH_EVERY])
    megabytes = {}
    for count, phrase in enumerate(islice(phrases, REQUESTS[-1]), 1):
        image = next(photographs) if count % PHOTOGRAPH_EVERY == 1 else strip.getvalue()
        _detect(client, image, phrase)
        if count in REQUESTS:
            status = Path(f"/proc/{process}/status").read_text()
            megabytes[f"mb_after_{count}"] = int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1000
    first, last = megabytes.values()
    return {**megabytes, "memory_ratio": last / first}
