"""`mmhoi classes`: list a model's objects, verbs and combinations."""

import argparse
import shutil
import textwrap
from collections.abc import Iterable

from mmhoi.apis.checkpoints import read_vocabulary
from mmhoi.notices import printable
from mmhoi.structures.names import name_key


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="M", help="default, layout, a checkpoint or an export")


def run(args: argparse.Namespace) -> None:
    vocabulary = read_vocabulary(args.model)
    # `detect` never reports no_interaction.
    verbs = [verb for verb in vocabulary.verbs if name_key(verb) != name_key("no_interaction")]
    combinations = [pair for pair in vocabulary.combination_names() if pair[0] in verbs]
    subjects = [vocabulary.objects[subject] for subject in vocabulary.subjects]
    for title, names in (("Subjects", subjects), ("Objects", vocabulary.objects), ("Verbs", verbs)):
        print(f"{title} ({len(names)})")
        _print_list("", names)
        print()
    print(f"Combinations ({len(combinations)})")
    for obj in sorted({obj for _, obj in combinations}):
        object_verbs = (verb for verb, other in combinations if other == obj)
        _print_list(f"{obj or '(no object)'}: ", object_verbs)


def _print_list(prefix: str, names: Iterable[str]) -> None:
    """Print names in order. A line never breaks inside one."""
    # NUL stands in for the spaces inside a name while the text is wrapped.
    text = " ".join(f"{printable(name)},".replace(" ", "\0") for name in sorted(names))
    wrapper = textwrap.TextWrapper(
        shutil.get_terminal_size().columns,
        initial_indent=f"  {printable(prefix)}",
        subsequent_indent="    " if prefix else "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    print(wrapper.fill(text.removesuffix(",")).replace("\0", " "))
