"""What the speed benchmark runs on. No setting was chosen on any of it."""

from pathlib import Path

from PIL import Image

from benchmarks import data_root
from benchmarks.people import People
from benchmarks.photographs import Photographs
from benchmarks.phrases import REWORDED
from benchmarks.synthetic_hico import made_up_predictions, made_up_truth
from benchmarks.verbs import WORDINGS
from mmhoi.formats import write_annotations
from mmhoi.formats.predictions import prediction_line

IMAGES = {"100 images": 100, "10,000 images": 10_000}


class Inputs:
    """Real photographs and video. The large image is one of the photographs, enlarged."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.many = Photographs("test").files
        self.photographs = self.many[::3][:60]
        self.calibration = Photographs("val").files
        self.crowd = Path(People("lecture", "test").files[0].path).absolute()
        self.video = data_root().absolute() / "videos" / "classroom.mp4"
        self.large = folder / "large.jpg"
        Image.open(self.photographs[0]).resize((4000, 3000)).save(self.large, quality=92)
        on_pairs = [f"{verb} a {obj}" for (_, obj), verbs in WORDINGS.items() for verb in verbs]
        self.phrases = [*REWORDED, *REWORDED.values(), *on_pairs][:100]

    def scored(self) -> dict[str, tuple[Path, Path]]:
        """Return generated annotations of each size, with 100 predictions for each image."""
        files = {}
        for size, count in IMAGES.items():
            files[size] = self.folder / f"{count}.json", self.folder / f"{count}.jsonl"
            truth = made_up_truth(count)
            write_annotations(truth, files[size][0])
            found = made_up_predictions(truth, 100)
            images = filter(None, map(found.image, found.file_names))
            lines = (prediction_line(one, found.object_names, found.verb_names) for one in images)
            files[size][1].write_text("".join(lines), encoding="utf-8")
        return files
