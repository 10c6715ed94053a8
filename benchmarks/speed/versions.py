"""Running one version of mmhoi in a process of its own, on Linux."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import data_root
from benchmarks.speed.inputs import Inputs
from benchmarks.timing import Timing, time_command
from mmhoi.errors import InputError

ROOT = Path(__file__).parents[2]
RELEASE = "61fd904"  # 0.2.0


@dataclass(frozen=True)
class Version:
    """A source tree, and a folder for its exports and its cache."""

    source: Path
    folder: Path

    def python(self, *arguments: object, cores: int | None = None) -> Timing:
        """Run Python in an empty folder, on all cores or on so many."""
        variables = {"PYTHONPATH": self.source, "MMHOI_CACHE": self.folder / "cache"}
        variables["MMHOI_DATA"] = data_root().absolute()
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        environment.pop("OMP_NUM_THREADS", None)
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        command = ["taskset", "--cpu-list", allowed, sys.executable, *arguments]
        with TemporaryDirectory() as empty:
            return time_command(command, cwd=empty, env=environment)

    def mmhoi(self, *arguments: object) -> Timing:
        """Run a command."""
        return self.python("-m", "mmhoi", *arguments)

    def detect(self, *arguments: object) -> Timing:
        """Run `mmhoi detect`, with drawings."""
        return self.mmhoi("detect", "--out", "out", *arguments)

    def on_ranks(self, count: int, *inputs: Path) -> Timing:
        """Run `mmhoi detect` under torchrun, with a core for each rank."""
        launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", count]
        return self.python(*launcher, "-m", "mmhoi", "detect", *inputs, "--out", "out", cores=count)

    def export(self, name: str, *options: object) -> Path:
        """Return an export of the default model."""
        if not (self.folder / name).exists():
            self.mmhoi("export", "default", "--out", self.folder / name, *options)
        return self.folder / name

    def calls(self, model: object, inputs: Inputs) -> dict[str, float]:
        """Return the seconds of some calls of a loaded `HOIInferencer`."""
        phrases = inputs.phrases if model == "default" else []
        settings = [model, inputs.photographs[:20], inputs.large, inputs.crowd, phrases]
        script = Path(__file__).with_name("calls.py").read_text()
        return json.loads(self.python("-c", script, json.dumps(settings, default=str)).output)

    def images_per_second(self, config: str) -> float:
        """Return how fast a config trains, on generated images."""
        options = ["--config", config, "--seconds", 8, "--no-amp", "--json"]
        run = self.python(self.source / "tools" / "benchmark.py", "recipe", *options)
        return json.loads(run.output.splitlines()[-1])["images_per_second"]


def current(folder: Path) -> Version:
    """Return this source tree, with an empty cache."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    return Version(ROOT, folder)


def released(folder: Path, source: Path | None) -> Version:
    """Return release 0.2.0, out of git's history unless its source is given."""
    if source is None:
        source = folder / "source"
        source.mkdir(parents=True, exist_ok=True)
        archive = folder / "source.tar"
        if subprocess.run(["git", "archive", "--output", archive, RELEASE], cwd=ROOT).returncode:
            raise InputError("git has no release 0.2.0 here: name its source with --release")
        shutil.unpack_archive(archive, source)
    return Version(source.absolute(), folder)
