"""Does a typed verb count, or only its object? On V-COCO photographs, with the detector's boxes.

Where a photograph shows one of these pairs, each wording of its verb should fire, and no absurd
verb with its object should. The words are model-labelled.
"""

import argparse

import numpy as np

from benchmarks.cached_model import add_precision_argument, predict, resamples
from benchmarks.photographs import Photographs, add_part_argument
from benchmarks.vcoco_roles import THRESHOLD
from mmhoi.inference.loading import load_checkpoint
from mmhoi.structures.names import name_key

WORDINGS = {
    ("surf_instr", "surfboard"): ("gliding on", "catching a wave on"),
    ("skateboard_instr", "skateboard"): ("doing a trick on", "cruising on"),
    ("snowboard_instr", "snowboard"): ("going downhill on", "carving on"),
    ("ride_instr", "horse"): ("galloping on", "mounted on"),
    ("ride_instr", "bicycle"): ("cycling on", "commuting on"),
    ("ride_instr", "motorcycle"): ("driving", "operating"),
    ("eat_obj", "pizza"): ("munching", "tasting"),
    ("talk_on_phone_instr", "cell phone"): ("chatting on", "making a call on"),
    ("work_on_computer_instr", "laptop"): ("using", "operating"),
    ("hold_obj", "tennis racket"): ("grasping", "clutching"),
    ("hold_obj", "baseball bat"): ("grasping", "wielding"),
    ("hold_obj", "umbrella"): ("clutching", "carrying"),
    ("sit_instr", "bench"): ("seated on", "relaxing on"),
}
ABSURD = ("burying", "sewing", "welding", "juggling", "sleeping under", "kicking", "reading")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_precision_argument(parser)
    add_part_argument(parser)
    parser.add_argument("--model", default="default")


def run(args: argparse.Namespace) -> dict[str, float]:
    photographs = Photographs(args.part)
    truth = photographs.truth
    phrases = {
        pair: [f"{verb} a {pair[1]}" for verb in (*wordings, *ABSURD)]
        for pair, wordings in WORDINGS.items()
    }
    typed = [phrase for own in phrases.values() for phrase in own]
    answers = predict(load_checkpoint(args.model, None, args.precision), photographs.images, typed)
    names = truth.vocabulary.combination_names()
    of_class = {(role, name_key(name)): own for (role, name), own in phrases.items()}
    shown = zip(truth.box_images[truth.subjects].tolist(), truth.classes.tolist(), strict=True)
    cases = []
    for image, combination in sorted(set(shown)):
        role, name = names[combination]
        found = answers[image]
        if own := of_class.get((role, name_key(name))):
            cases.append([(found.scores[found.phrases == text] >= THRESHOLD).any() for text in own])
    true, absurd = np.split(np.array(cases), [-len(ABSURD)], axis=1)
    result: dict[str, float] = {"cases": len(cases)}
    for name, fires in (("true_fires", true), ("absurd_fires", absurd)):
        draws = 100 * fires.mean(axis=1)[resamples(len(cases))].mean(axis=1)
        result |= {name: 100 * fires.mean(), f"{name}_error": draws.std()}
    return result
