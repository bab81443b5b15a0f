"""Secrets as people write them: a name, a syntax and a value, combined at random."""

import base64
import random
import string
import uuid

from tests.project.secret_forms import fitted, from_public_code, held_out

ALPHANUMERIC = string.ascii_letters + string.digits
# A quote or a backslash would have to be escaped, differently in each syntax.
PUNCTUATION = "".join(sorted(set(string.punctuation) - set("\"'`\\")))
WORDS = "amber harbor winter maple tiger coffee rocket violet garden monkey silver dragon".split()

SETS = {"fitted": fitted, "public code": from_public_code, "held out": held_out}


def machine_made(dice):
    size = dice.choice([16, 20, 24, 32, 40, 64])
    return dice.choice(
        [
            "".join(dice.choices(ALPHANUMERIC, k=size)),
            "".join(dice.choices(string.ascii_uppercase + string.digits, k=size)),
            dice.randbytes(size).hex(),
            base64.b64encode(dice.randbytes(size)).decode(),
            base64.urlsafe_b64encode(dice.randbytes(size)).decode().rstrip("="),
            str(uuid.UUID(bytes=dice.randbytes(16))),
        ]
    )


def from_a_password_manager(dice):
    letters = ALPHANUMERIC + dice.choice(["", "!@#$%^&*", "!#%+-_=?.", PUNCTUATION])
    return "".join(dice.choices(letters, k=dice.choice([10, 12, 14, 16, 20, 24, 32])))


def chosen_by_a_person(dice):
    words, number = dice.sample(WORDS, 4), dice.randrange(10, 2030)
    return dice.choice(
        [
            f"{words[0].title()}{number}{dice.choice('!#*')}",
            f"{words[0].title()}{words[1].title()}{number}",
            f"{words[0]}{words[1]}{number}",
            f"{words[0].title()}{dice.choice('@#_-')}{number}",
            (words[0].title() + words[1]).translate(str.maketrans("aeio", "@310")),
            "-".join(words),
        ]
    )


def spelt(syntax, name):
    words = name.split()
    pascal = "".join(map(str.title, words))
    spellings = {"NAME": "_".join(words).upper(), "NaMe": pascal}
    spellings["naMe"] = pascal[0].lower() + pascal[1:]
    spellings |= {f"na{glue}me": glue.join(words) for glue in "_-."}
    for mark, spelling in spellings.items():
        syntax = syntax.replace(mark, spelling)
    return syntax


def generate(count, seed, forms):
    """Yield each secret's syntax, text and value. Half of the values are passwords."""
    dice = random.Random(seed)
    for _ in range(count):
        syntax = dice.choice([*forms.SYNTAXES, *forms.UNNAMED])
        kind = dice.choice([machine_made] * 2 + [from_a_password_manager, chosen_by_a_person])
        is_key = kind is not chosen_by_a_person and dice.random() < 0.5
        names = forms.KEY_NAMES if is_key else forms.PASSWORD_NAMES
        name, value = dice.choice(names.split(",")), kind(dice)
        yield syntax, spelt(syntax, name).replace("VALUE", value), value


def leaks(value, masked):
    """A secret counts as sent if any five of its characters in a row are still there."""
    return any(value[start : start + 5] in masked for start in range(len(value) - 4))
