"""The real secrets of a project and of a client are masked, whatever they look like."""

import base64
import json
from urllib.parse import quote

import pytest

from codexd import offload
from codexd.masking import known_secrets
from codexd.masking.secrets import MASK, mask
from tests.support.models import answer, finding
from tests.support.projects import Project
from tests.support.world import files_with

VALUE = "purplewalrus"


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(offload, "shared", {})


@pytest.fixture
def learn(tmp_path):
    def write_and_read(data):
        (file := tmp_path / "secret").write_bytes(data.encode() if isinstance(data, str) else data)
        known_secrets.learn_files([str(file)])

    return write_and_read


def sent(world):
    return "".join(request.raw for request in world.codex.requests)


@pytest.mark.parametrize(
    "layout",
    [
        "A=1\nDB_PASS={}\nB=2",
        "export PGPASSWORD='{}'  # for staging",
        'SESSION_SECRET = "{}"',
        "DB_PASS={} # the new one",
        "# OLD_PASSWORD={}",
        "DATABASE_URL=postgres://shop:{}@db/shop",
        "db:\n  user: shop\n  password: {}\n",
        "ca: |\n  -----BEGIN CERTIFICATE-----\n  AAAA\n  -----END CERTIFICATE-----\npass: {}",
        "db:\n  password: >-\n    {}\n",
        '{{"db":{{"user":"shop","password":"{}"}}}}',
        "<server><id>shop</id><password>{}</password></server>",
        "machine shop.example login deploy password {}",
        "machine shop.example password {} login deploy",
        "db:5432:shop:deploy:{}",
        "https://deploy:{}@git.example\n",
        "//registry.example/:_authToken={}",
        'CONNECTION="Server=db;Password={};Database=shop"',
        "{}\n",
    ],
)
@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_value_is_learnt_from_any_kind_of_secret_file(learn, layout, saved):
    line_end = "\n" if saved == "utf-8" else "\r\n"
    learn(layout.format(VALUE).replace("\n", line_end).encode(saved))
    assert mask(f"connect(shop, deploy, {VALUE})") == f"connect(shop, deploy, {MASK})"


@pytest.mark.parametrize(
    "value", ["hunter2", "two words 4 me", 'q"u\\o:t/e@1', "pässwörd€", "48151623421", "sunflower"]
)
def test_it_is_masked_whatever_it_looks_like_and_in_the_usual_encodings(learn, value):
    learn(f"PASSWORD='{value}'")
    encoded = base64.b64encode(value.encode()).decode().rstrip("=")
    for form in value, quote(value, safe=""), json.dumps(value)[1:-1], encoded:
        assert mask(f"é x={form}&y\n{form}") == f"é x={MASK}&y\n{MASK}"


def test_in_a_secret_file_a_password_needs_no_telling_name(learn):
    learn("BACKOFFICE=Tr0ub4dor&3\nSTRIPE=Zk8q2Lr7Xw4Tn9Vb3Yc6Hd1M\n")
    assert mask("f(Tr0ub4dor&3, Zk8q2Lr7Xw4Tn9Vb3Yc6Hd1M)") == f"f({MASK}, {MASK})"


def test_the_lines_of_a_private_key_are_masked_without_their_header(learn):
    lines = [base64.b64encode(bytes(range(n, 250, 5))[:48]).decode() for n in range(3)]
    learn("\n".join(["-----BEGIN PRIVATE" + " KEY-----", *lines, "-----END PRIVATE KEY-----"]))
    for lead in ("a\\n", *("x" * length for length in range(12))):
        assert mask(f"{lead}{lines[1]}\\n") == f"{lead}{MASK}\\n"


def test_ordinary_values_are_left_alone(learn):
    settings = {
        "NODE_ENV": "development",
        "SECRET_KEY": "development",
        "DB_USER": "bookshelf",
        "DB_PASSWORD": "bookshelf",
        "POSTGRES_PASSWORD": "postgres",
        "JWT_SECRET": "change-me-in-production",
        "API_KEY": "your-api-key",
        "OTHER_KEY": "${API_KEY}",
        "SECRET_ENV": "S3_SECRET_ACCESS_KEY",
        "PASSWORD_HASHER": "pbkdf2_sha256",
        "TOKEN_TTL": "86400000",
        "MAX_TOKENS": "1000000",
        "AUTH_PROVIDER": "cognito-pool",
        "AUTH_DOMAIN": "login.shop.example",
        "AUTH_USER": "administrator",
        "USE_AUTH": "disabled",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "ROUTING_KEY": "orders.created",
        "SUPPORT": "help24@shop.example",
        "CACHE_KEY": "products_v2",
        "SSH_AUTH_SOCK": "/tmp/ssh-XXk3j2h1/agent.4242",
        "GOOGLE_APPLICATION_CREDENTIALS": "config/service.json",
        "PWD": "/work",
        "OLDPWD": "/Users/me/bookshelf",
        "GITHUB_SHA": "9f5c9a90898c5a1e672922d9cd799716c73cee34",
        "MODEL": "claude-3-5-sonnet-20241022",
        "API_URL": "https://api.shop.example/v2/orders",
        "LS_COLORS": "rs=0:di=01;34:ln=01;36:mh=00:pi=40;33",
    }
    known_secrets.learn_environment(settings)
    learn("".join(f"{name}={value}\n" for name, value in settings.items()))
    assert [value for value in settings.values() if mask(value) != value] == []


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("PGPASSWORD", "x", True),
        ("GH_PAT", "abc", True),
        ("DATABASE_URL", "postgres://shop:shop@db/shop", True),
        ("STRIPE", "Zk8q2Lr7Xw4Tn9Vb3Yc6Hd1M", True),
        ("DATABASE_URL", "postgres://db/shop", False),
        ("PATH", "/usr/bin:/bin", False),
        ("PWD", "/work/shop", False),
    ],
)
def test_which_variables_are_secret(name, value, is_secret):
    assert known_secrets.is_secret_variable(name, value) == is_secret


def test_a_hostile_secret_file_takes_linear_time(learn):
    """Quadratic work on lines of this size would outlast the time limit of a test."""
    pieces = "a", 'a="', "a:", "://a:", " ", "1!", "secret", "key_"
    learn("".join(f"password={piece * (100_000 // len(piece))}!\n" for piece in pieces))


def test_no_known_value_reaches_a_reviewer_or_the_disk(world):
    only_in_env, spoken = "greenpenguin", "orangebadger"
    large = "".join(f"line_{n} = {n}\n" for n in range(30_000))
    files = {
        "AGENTS.md": f"Log in with {VALUE}.\n",
        "db.py": f"def open_shop():\n    return connect('{VALUE}')\n",
        "large.py": f"{large}open_shop('{VALUE}')\n",
        ".gitignore": ".env\n",
    }
    project = world.project(files=files, context=f"Ours is {VALUE}.", shareTask="true")
    project.write("deploy/.env", f"DB_PASS={VALUE}\nOTHER_PASS={spoken}\n")
    world.codex.script = [
        {"search": {"pattern": r"open_shop\(.*"}},
        {"search": {"pattern": VALUE[:6]}},
        {"read": {"path": "large.py", "start_line": 29_990}},
        answer(),
    ]
    session = project.session(env={"SMTP_PASSWORD": only_in_env, "MAIL_PASS": "yellowmarmot"})
    session.prompt(f"Use {spoken}.")
    session.reviewed(
        "db.py", f"def open_shop(x):\n    return connect('{VALUE}', '{only_in_env}')\n"
    )
    session.reviewed("large.py", f"{large}open_shop('{VALUE}', '{only_in_env}')\n")
    project.sh(f"git switch -qc work && git commit -qam 'Switch to {VALUE}'")
    project.cli("review", "--commit", "HEAD")
    assert sent(world).count(f"open_shop('{MASK}'") >= 3
    assert [value for value in (VALUE, only_in_env, spoken) if value in sent(world)] == []
    assert not files_with(spoken, world.state / "texts") + files_with("yellowmarmot", world.state)


def test_a_finding_that_quoted_a_value_before_it_was_known_stays_open_and_masked(world, project):
    session, line = project.session(), f"db = connect(host, '{VALUE}', timeout=None)"
    world.codex.script = [answer(finding("db.py", line, title=f"Login {VALUE} can hang"))]
    session.reviewed("db.py", f"import shop\n{line}\nuse(db)\n")
    project.write(".env", f"DB_PASS={VALUE}\n")
    world.codex.requests.clear()
    world.codex.script = [answer()]
    session.reviewed("db.py", f"import shop\n{line}\nuse(db)\nclose(db)\n")
    assert "can hang" in sent(world) and VALUE not in sent(world)
    assert len(project.findings()) == 1
    world.cli("stop")
    project.write("db.py", f"import shop\n{line}\nuse(db)\n")
    assert len(project.findings()) == 1


@pytest.mark.no_codex
def test_the_secrets_above_a_project_and_in_its_main_checkout_count(world):
    top = world.project(files={"api/a.py": "a = 1\n"}, marker=False)
    top.write(".env", f"DB_PASS={VALUE}\n")
    Project(world, top.root / "api").configure()
    top.sh("git worktree add -q ../other")
    Project(world, world.home / "other/api").session().reviewed("a.py", f"a = '{VALUE}'\n")
    assert f"a = '{MASK}'" in sent(world) and VALUE not in sent(world)
