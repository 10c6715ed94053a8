"""Random changes to a valid input: of its structure, its text, or its bytes."""

import copy
import math
import re

NUMBERS = [0, 1, -1, 2, 3, 7, 80, 600, 2**15, 2**31, 2**63, -(2**63) - 1, 10**400, True]
NUMBERS += [0.5, -0.0, 1e-320, 1e9, 1e39, 1e308, -1e308, math.inf, -math.inf, math.nan]
TEXTS = ["", " ", "_", "a", "person", "0", "-1", "1e999", "nan", "²", "٣", "9" * 5000, "x" * 300]
TEXTS += ["\0", "a\0", "\n", "\ud800", "\udc80", "\u202e", "İ", "ß", "😀", ".", "..", "/", "\\"]
TEXTS += ["%", "%zz", "{}", "[", "]", "(", "|", "?", "#", "@", ":", "://", "'", '"', "&", "="]
OTHERS = [None, [], {}, [[]], [None], [{}], {"": None}, [0] * 4, [[0, 0]]]


def mutated_tree(random, tree):
    """Return a copy of nested dicts and lists, with one to three places changed."""
    holder = [copy.deepcopy(tree)]
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        places = list(_places(holder))
        parent, key = random.choice(places)
        other_parent, other_key = random.choice(places)
        action = random.random()
        if action < 0.12 and parent is not holder:
            del parent[key]
        elif action < 0.2 and isinstance(parent, list) and parent is not holder:
            parent.append(copy.deepcopy(parent[key]))
        elif action < 0.25 and isinstance(parent, dict):
            parent[random.choice([*TEXTS, other_key])] = parent.pop(key)
        elif action < 0.35:
            parent[key] = copy.deepcopy(other_parent[other_key])
        else:
            parent[key] = _other_value(random, parent[key])
    return holder[0]


def mutated_text(random, text, words=()):
    """Return the text with one to four of its words or signs changed, added or dropped."""
    parts = re.findall(r"[\w.]+|.", text, re.DOTALL)
    for _ in range(random.randint(1, 4)):
        start = random.randint(0, len(parts))
        pool = random.choice([TEXTS, NUMBERS, parts or TEXTS, words or TEXTS])
        parts[start : start + random.randint(0, 2)] = [str(random.choice(pool))]
    return "".join(parts)


def mutated_bytes(random, data):
    """Return the bytes cut off, or with a few of them changed, added or dropped."""
    if random.random() < 0.15:
        return data[: random.randint(0, len(data))]
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(data))
        size = random.choice([1, 1, 1, 4])
        data[start : start + size] = random.randbytes(random.choice([size, size, size, 0, 2]))
    return bytes(data)


def _places(parent):
    for key in list(parent) if isinstance(parent, dict) else range(len(parent)):
        if isinstance(parent[key], tuple):
            parent[key] = list(parent[key])
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])


def _other_value(random, value):
    if random.random() < 0.7:  # One of the same type gets past the first checks.
        if isinstance(value, str):
            return random.choice([random.choice(TEXTS), mutated_text(random, value)])
        if isinstance(value, int | float):
            return random.choice(NUMBERS)
    return copy.deepcopy(random.choice(random.choice([NUMBERS, TEXTS, OTHERS, [[value]]])))
