"""The code that the ledger's tests start from, and the faults that they put into it."""

import re

from tests.support.models import answer, finding

PAY = """\
import shop


def pay(order):
    total = shop.price(order)
    shop.send(total)
    return total


def refund(order):
    shop.undo(order)
    return None
"""
BUG = '    unsafe_log("paid", order)\n'
BUGGY = PAY.replace("    shop.send", BUG + "    shop.send")
LIB = "def price(order):\n    return order.cents\n"
APP = "import lib\n\ndef main(order):\n    print(lib.price(order))\n"
FILES = {"pay.py": PAY, "lib.py": LIB, "app.py": APP}
BROKEN_CALLER = answer(finding("app.py", "lib.price(order)", title="No rate is passed", line=4))


def calls_all_fixed(request):
    return answer(fixed=re.findall(r"^(\w+) open, ", request.prompt, re.M))
