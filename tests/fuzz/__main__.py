"""Feed each parser changed inputs. Each must give a result, or an `InputError`.

    python -m tests.fuzz [TARGET...] [--seconds 120] [--seed 0]

It prints each new kind of failure once, with the seed that repeats it under `--seconds 0`.
"""

import argparse
import contextlib
import faulthandler
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from itertools import count
from pathlib import Path

from mmhoi.errors import InputError
from tests.fuzz.targets import TARGETS, Unwritable

MAX_BYTES = 4 * 2**30
MAX_SECONDS = 10  # Of CPU time, for one input.


class Overrun(BaseException):
    """No `except Exception` can turn it into an `InputError`."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=120, help="of CPU time, for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first input")
    args = parser.parse_args()
    confine()
    failures = 0
    for name in args.targets or TARGETS:
        with tempfile.TemporaryDirectory(prefix=f"fuzz-{name}-") as folder:
            failures += fuzz(name, Path(folder), args.seed, args.seconds)
    return min(failures, 1)


def confine():
    """Cap the memory and the time, and keep every input off the network."""

    def stop(*_):
        raise Overrun(f"took over {MAX_SECONDS} s")

    def refuse_network(event, _):
        if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
            raise Overrun("tried to use the network")

    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    signal.signal(signal.SIGPROF, stop)
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.addaudithook(refuse_network)
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", RuntimeWarning)  # Such as a NaN that is cast to an integer.


def fuzz(name, folder, first_seed, seconds):
    """Return how many kinds of failure a target has."""
    try_one = TARGETS[name](folder)
    outcomes = Counter()
    places = set()
    end = time.process_time() + seconds
    for seed in count(first_seed):
        try:
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            with contextlib.redirect_stderr(None), contextlib.redirect_stdout(None):
                try_one(random.Random(seed))
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
        except Unwritable:
            pass
        except (Exception, Overrun) as error:
            outcomes["failed"] += 1
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "mmhoi/" in frame.filename] or frames
            place = f"{last[-1].filename}:{last[-1].lineno}: {type(error).__name__}"
            if place not in places:
                places.add(place)
                print(f"{name} --seed {seed}: {place}: {str(error)!a:.150}", flush=True)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        if time.process_time() >= end:
            break
    print(f"{name}: {dict(outcomes)}", flush=True)
    return len(places)


sys.exit(main())
