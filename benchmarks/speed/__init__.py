"""Every feature against release 0.2.0, through each interface. The two take turns."""

import argparse
import re
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.inputs import Inputs
from benchmarks.speed.versions import Version, current, released

HEADLINE_TURNS = 3
TRAINED = ("cadg_jsd_r50.py", "vsgat_r50.py", "language/hico.py", "layout/geometry.py")

# A row's name, and its figure for each version.
Rows = Iterator[tuple[str, list[float]]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--release", type=Path, metavar="DIR", help="its source; default: from git")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the exports there")


def run(args: argparse.Namespace) -> dict[str, object]:
    result: dict[str, object] = {"cpu": _cpu_name()}
    with nullcontext(args.keep) if args.keep else TemporaryDirectory() as name:
        folder = Path(name).absolute()
        inputs = Inputs(folder / "inputs")
        versions = [released(folder / "release", args.release), current(folder / "current")]
        for group in args.only:
            for row, (before, now) in GROUPS[group](versions, inputs):
                figures = {"before": before, "now": now, "ratio": before / now}
                result |= {f"{group}/{row}/{key}": value for key, value in figures.items()}
    return result


def _folder(versions: list[Version], inputs: Inputs) -> Rows:
    for version in versions:  # Fills the disk's cache, and compiles the Python.
        version.detect(inputs.photographs[0])
    for turn in range(1, HEADLINE_TURNS + 1):
        yield from _detect_rows(f"60 photographs, turn {turn}", versions, inputs.photographs)


def _commands(versions: list[Version], inputs: Inputs) -> Rows:
    for version in versions:  # Also reads the text tower's file once.
        version.detect(inputs.photographs[0], "--find", inputs.phrases[0])
    runs = [[one.detect(file) for one in versions] for file in inputs.photographs[:5]]
    yield (
        "first result",
        [sum(run.first_line for run in own) / 5 for own in zip(*runs, strict=True)],
    )
    cases: dict[str, list[object]] = {
        "12 megapixels": [inputs.large],
        "a crowd": [inputs.crowd, "--find", "reading papers"],
        "100 new phrases": [inputs.photographs[0], "--find", *inputs.phrases],
        "100 known phrases": [inputs.photographs[1], "--find", *inputs.phrases],
        "a video": [inputs.video, "--every", 3],
    }
    for name, arguments in cases.items():
        yield from _detect_rows(name, versions, arguments)


def _detect_rows(name: str, versions: list[Version], arguments: Sequence[object]) -> Rows:
    both = [version.detect(*arguments) for version in versions]
    yield name, [run.seconds for run in both]
    yield f"{name}, peak MB", [run.megabytes for run in both]


def _calls(versions: list[Version], inputs: Inputs) -> Rows:
    before, now = (version.calls("default", inputs) for version in versions)
    yield from ((name, [seconds, now[name]]) for name, seconds in before.items())


def _exports(versions: list[Version], inputs: Inputs) -> Rows:
    for precision, options in (("float32", []), ("int8", ["--calibrate", *inputs.calibration])):
        exports = [(version, version.export(precision, *options)) for version in versions]
        before, now = (version.calls(folder, inputs) for version, folder in exports)
        yield from ((f"{precision}, {name}", [before[name], now[name]]) for name in before)
        runs = [one.detect(inputs.photographs[0], "--model", folder) for one, folder in exports]
        yield f"{precision}, first result", [run.first_line for run in runs]


def _files(versions: list[Version], inputs: Inputs) -> Rows:
    for size, (truth, predictions) in inputs.scored().items():
        commands: list[list[object]] = [
            ["convert", truth, "--out", "converted.json"],
            ["evaluate", truth, predictions, "--metric", "hico"],
            ["report", truth, predictions],
        ]
        for command in commands:
            turns = [[version.mmhoi(*command).seconds for version in versions] for _ in range(3)]
            yield f"{command[0]}, {size}", [min(own) for own in zip(*turns, strict=True)]


def _training(versions: list[Version], _: Inputs) -> Rows:
    for config in TRAINED:
        yield config, [1 / version.images_per_second(config) for version in versions]


def _ranks(versions: list[Version], inputs: Inputs) -> Rows:
    """Both sides are the current version: one rank on one core, and two on two."""
    yield "two against one", [versions[1].on_ranks(n, *inputs.many).seconds for n in (1, 2)]


def _cpu_name() -> str:
    info = Path("/proc/cpuinfo").read_text()
    features = sorted(set(re.findall(r"\b(?:avx2|avx512_bf16|avx512_vnni|amx_bf16)\b", info)))
    return ", ".join([*re.findall(r"model name\s*: (.*)", info)[:1], *features])


GROUPS = {
    "folder": _folder,
    "command": _commands,
    "python": _calls,
    "export": _exports,
    "files": _files,
    "training": _training,
    "ranks": _ranks,
}
