"""A project whose agent has written three faults, and a Codex that reviews, fixes and argues."""

import re

from tests.support.models import answer, finding

BEFORE = '''"""Prices are whole cents."""


def subtotal(items):
    return sum(item.price * item.quantity for item in items)
'''
CART = f"""{BEFORE}

def discounted(cents, percent):
    return cents * (1 - percent / 100)


def average(items):
    return subtotal(items) // len(items)


def label(cents):
    return f"${{cents // 100}}.{{cents % 100:02}}"
"""
FLOAT, EXACT = "cents * (1 - percent / 100)", "cents * (100 - percent) // 100"
FIX = f"sed -i 's|cents \\* (1 - percent / 100)|{EXACT}|' cart.py"
FAULTS = {
    FLOAT: (
        "high",
        "The discount turns cents into a float",
        "1999 cents at 15% becomes 1699.1499999999999, which the payment call rejects.",
        "Multiply first, then divide with //.",
    ),
    "// len(items)": (
        "med",
        "An empty cart divides by zero",
        "A new session has no items, so the cart page raises ZeroDivisionError.",
        "Return 0 when there are no items.",
    ),
    "cents // 100}": (
        "low",
        "A refund's label is wrong",
        "Floor division shows -150 cents as $-2.50.",
        "Format the absolute value, and add the sign.",
    ),
}


def codex(fix=FIX):
    def script(request):
        if "model" in request.body and "format" not in request.body.get("text", {}):
            return [{"shell": fix}, {"text": "The discount now stays in whole cents."}]
        if "ruling" in str(request.body.get("text")):
            reason = "Right: see [refunds](command:workbench.action.quit), which are never shown."
            return answer(ruling="withdraw", reason=reason)
        changed = "\n".join(line for path in request.files for line in request.changed_lines(path))
        found = [
            finding("cart.py", quote, severity, title, body=body, recommendation=advice)
            for quote, (severity, title, body, advice) in FAULTS.items()
            if quote in changed
        ]
        fixed = re.findall(r"^(\w{6}) .*turns cents into a float", request.prompt, re.M)
        return answer(*found, fixed=fixed if EXACT in changed else [])

    return script


def shop(world, **settings):
    world.codex.script = codex()
    return world.project("shop", files={"cart.py": BEFORE}, **settings)
