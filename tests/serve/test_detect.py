import asyncio
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BytesIO
from pathlib import Path
from threading import Event, get_ident

import numpy as np
import pytest
from PIL import Image

from benchmarks.client import form_body
from mmhoi.errors import InputError
from mmhoi.serve.detection import Question, answer
from mmhoi.serve.uploads import Upload
from mmhoi.serve.workers import Workers
from tests.servers import photo, serving

PHRASES = [
    [],
    ["hold gear"],
    ["polishing a gear", "waving"],
    ["not waving", "waving"],
    ["sitting | standing"],
    ["<b>é</b> jumping"],
    ["without a gear"],
    ["turn gear", "a tall person"],
]


def numbers_and_rest(line):
    numbers = []
    rest = json.loads(json.dumps(line), parse_float=lambda text: numbers.append(float(text)))
    return numbers, rest


def assert_same_line(found, expected):
    (numbers, rest), (expected_numbers, expected_rest) = map(numbers_and_rest, (found, expected))
    assert rest == expected_rest
    np.testing.assert_allclose(numbers, expected_numbers, atol=1e-4)


@pytest.mark.parametrize("threshold", [{}, {"threshold": 0}])
def test_eight_clients_with_their_own_phrases_get_the_lines_of_detect(
    checkpoint, predictor, mmhoi, monkeypatch, threshold
):
    expected = []
    for number, phrases in enumerate(PHRASES):
        Path(f"{number}.png").write_bytes(photo(120 + number % 2))
        options = ["--find", *phrases] * bool(phrases) + ["--threshold", 0] * bool(threshold)
        mmhoi("detect", f"{number}.png", "--model", checkpoint, "--out", number, *options)
        expected.append(json.loads(Path(f"{number}/predictions.jsonl").read_text()))
    assert not threshold or all(line["interactions"] for line in expected)

    def ask(number):
        name = f"{number}.png"
        return client.detect(Path(name).read_bytes(), PHRASES[number], name, **threshold)

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with serving(predictor) as client, ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(ask, range(8)))
    for reply, line in zip(replies, expected, strict=True):
        assert reply.content.count(b"\n") == 1 and reply.headers["Unjudged-Subjects"] == "0"
        assert_same_line(reply.json(), line)


def test_a_batch_gives_the_answers_of_each_alone(predictor):
    upload = Upload("a.png", photo(), (120, 90))
    questions = [Question(predictor, upload, phrases, 0) for phrases in PHRASES[1:5]]
    for question, shared in zip(questions, answer(questions), strict=True):
        assert_same_line(shared.line, answer([question])[0].line)


def test_the_weak_interactions_are_those_that_the_threshold_drops(client):
    line = client.detect(photo(), ["sitting | standing"], weak=True).json()
    every = client.detect(photo(), ["sitting | standing"], threshold=0.01).json()["interactions"]
    assert line["weak"] and line["interactions"] + line["weak"] == every


def saved(image, format, **options):
    file = BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ([], "image: Field required"),
        ([("image", b"")], "not a readable picture"),
        ([("image", photo()[:2000])], "not a readable picture"),
        ([("image", saved(Image.new("L", (9, 9)), "EPS"))], "its format is EPS"),
        ([("image", saved(Image.new("L", (900, 1)), "PNG"))], "too thin"),
        ([("image", photo()), ("image", photo())], "one image"),
        ([("image", photo()), ("threshold", "nan")], "threshold"),
        ([("image", photo()), ("threshold", 1.5)], "threshold"),
        ([("image", photo()), ("threshold", b"\xff")], "threshold"),
        ([("image", photo()), ("find", "the")], "says nothing"),
        ([("image", photo()), ("find", "a ||")], "empty choice"),
        ([("image", photo()), ("find", b"waving")], "find"),
        ([("image", photo()), ("phrase", "waving")], "phrase"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(client, fields, message):
    reply = client.request("POST", "/detect", form_body(fields))
    assert reply.status == 422 and message in reply.json()["detail"]


@pytest.mark.parametrize(
    ("path", "body", "content_type"),
    [
        ("/detect", photo(), "image/png"),
        ("/detect", b'{"image": NaN}', "application/json"),
        ("/detect", b"image=%ff", "application/x-www-form-urlencoded"),
        ("/detect", b"--x\r\nnonsense", "multipart/form-data; boundary=x"),
        ("/detect", b"", "multipart/form-data"),
        ("/detect?find=waving", form_body([("image", photo())]), None),
        ("/detect", form_body([("image", photo())])[:-900], None),
    ],
    ids=range(7),
)
def test_what_is_no_form_is_refused(client, path, body, content_type):
    reply = client.request("POST", path, body, content_type and {"Content-Type": content_type})
    assert reply.status in (400, 422) and isinstance(reply.json()["detail"], str)


def test_without_an_index_it_says_that_it_needs_one(client):
    for reply in (client.request("POST", "/search"), client.detect(photo(), taught=True)):
        assert reply.status in (404, 422) and "--index" in reply.json()["detail"]


def test_no_path_or_url_that_a_request_names_is_opened(client, tmp_path):
    (tmp_path / "a.png").write_bytes(photo())
    for named in (str(tmp_path / "a.png"), f"{client.url}/bait.png"):
        assert client.request("POST", "/detect", form_body([("image", named)])).status == 422
        assert client.detect(named.encode(), name=named).status == 422
        assert client.detect(photo(60, 50), name=named).json()["width"] == 60


def test_waiting_jobs_of_one_kind_share_a_batch_and_keep_their_own_errors(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    batches = []
    all_sent = Event()

    def work(jobs):
        assert all_sent.wait(60)
        batches.append("".join(jobs))
        if "!" in jobs:
            raise InputError("bad")
        return [job.upper() for job in jobs]

    async def send():
        workers = Workers(work, lambda _: None)
        kinds = {"a": 1, "b": 1, "c": 2, "d": 1, "e": 1, "!": 2}
        results = [workers.submit(job, kind) for job, kind in kinds.items()]
        results.pop(4).cancel()
        all_sent.set()
        return await asyncio.gather(*results, return_exceptions=True)

    assert list(map(str, asyncio.run(send()))) == ["A", "B", "C", "D", "bad"]
    assert batches == ["a", "bd", "c!", "c", "!"]


def test_a_job_alone_has_all_cores_and_jobs_together_share_them(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    limits = {}

    async def send():
        workers = Workers(
            lambda jobs: [limits.get(get_ident(), 8)] * len(jobs),
            lambda count: limits.update({get_ident(): count}),
        )
        together = await asyncio.gather(*(workers.submit(job, job) for job in range(3)))
        return [*together, await workers.submit(3, 3)]

    assert asyncio.run(send()) == [8, 2, 2, 8]


def test_starting_leaves_the_log_files_of_the_process_open(predictor, tmp_path):
    """MMEngine writes to its newest log file whenever a network's weights are initialized."""
    with closing(logging.FileHandler(tmp_path / "run.log")) as handler, serving(predictor):
        handler.stream.write("still open")
    assert (tmp_path / "run.log").read_text() == "still open"
