"""The branch that the tests debate, and the agent's moves through the API."""

from tests.support.models import finding

DIVIDES, ROUNDS, RUNS = "return total / people", "return round(cents * 0.2)", "return eval(text)"
SHOP = "".join(
    f"def {signature}:\n    {body}\n\n\n"
    for signature, body in [
        ("split(total, people)", DIVIDES),
        ("tax(cents)", ROUNDS),
        ("price(text)", RUNS),
    ]
)


def found(quote, severity="high", title="A bug", category="bug", file="shop.py"):
    return finding(file, quote, severity, title, category=category)


def position(id, stance, evidence="", **more):
    return {"id": id, "position": stance, "evidence": evidence, **more}


def classes(debate):
    return {" ".join(row["ids"]): row["class"] for row in debate["table"]}


class Debate:
    def __init__(self, project, **options):
        self.world = project.world
        self.started = self.world.call("debates.start", cwd=project.root, **options)
        self.id = self.started["id"]

    def call(self, method, **params):
        return self.world.call(f"debates.{method}", id=self.id, **params)

    def submit(self, *findings):
        self.call("submit", findings=findings)
        return self.call("wait")

    def reply(self, *positions, **more):
        self.call("reply", positions=positions, **more)
        return self.call("wait")
