"""Masking. Keys are put together from pieces, so that no scanner takes them for real."""

import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codexd.masking.secrets import MASK, mask
from tests.project import generated_secrets

ALPHANUMERIC = string.ascii_letters + string.digits
BASE64 = ALPHANUMERIC + "+/"
HEX = "0123456789abcdef"


def noise(length, letters=ALPHANUMERIC, seed=0):
    return "".join(random.Random(f"{length} {seed}").choices(letters, k=length))


def marker(word, kind="RSA "):
    return f"-----{word} {kind}PRIVATE" + " KEY-----"


def key_lines(count, width=64):
    return [noise(width, BASE64, seed) for seed in range(count)] + [noise(10, BASE64) + "=="]


BODY = noise(40)
KEYS = {
    **{start: noise(16, string.ascii_uppercase + "234567") for start in ("AKIA", "ASIA")},
    **{start: noise(36) for start in "ghp_ gho_ ghs_ npm_ hf_ AIza GOCSPX- whsec_ hvs.".split()},
    **{start: noise(24) for start in "sk_live_ rk_test_ glpat- glrt- xoxb-1- xapp-1-".split()},
    **{start: noise(27) for start in "sq0csp- dckr_pat_ tskey-auth-".split()},
    **{start: noise(48) for start in "sk- sk-proj- pplx- r8_ lin_api_ ntn_ ya29. glsa_".split()},
    **{start: noise(43) for start in "dp.pt. dp.st.dev. pscale_tkn_ sb_secret_".split()},
    **{start: noise(82) for start in "github_pat_ gsk_ xai- pypi-AgEI sntrys_ glc_eyJ".split()},
    **{start: noise(180) for start in "sk-ant-api03- ATATT3 ops_eyJ fm2_".split()},
    **{start: noise(32, HEX) for start in ("dapi", "shpat_")},
    **{start: noise(64, HEX) for start in ("dop_v1_", "pul-", "sbp_", "rubygems_")},
    "AGE-SECRET-KEY-": "1" + noise(58, string.ascii_uppercase + string.digits),
    "PMAK-": f"{noise(24, HEX)}-{noise(34, HEX)}",
    "SG.": f"{noise(22)}.{noise(43)}",
    "eyJ": f"{noise(17)}.eyJ{noise(40)}.{noise(43)}",
    "eyJhbGciOiJkaXIi": f"..{noise(16)}.{noise(90)}.{noise(22)}",
}


@pytest.mark.parametrize("start", KEYS)
def test_a_known_format_is_masked_whole_wherever_it_stands(start):
    for template in ("{}", 'send("{}")', "é 😀 {} \ud800", "a\\n{}\\n", "x?v%3D{}&y", "V={}\r\n"):
        assert mask(template.format(start + KEYS[start])) == template.format(MASK)


@pytest.mark.parametrize(
    "template",
    [
        'DB_PASSWORD = "{}"',
        'api_key: str = "{}"',
        'const API_KEY: &str = "{}";',
        "client_secret: {}",
        "export TOKEN={}  # for staging",
        '{{"accessToken": "{}"}}',
        'config["secret_key"] = b"{}"',
        "passphrase := `{}`",
        'String privateKey =\n        "{}";',
        "# İİİİİİİİİİİİİİİİİİİİİİİİİİİİİİ\nAPI_Key = '{}'",
        "AccountName=shop;AccountKey={};EndpointSuffix=core",
        "postgres://app:{}@db/shop",
        "redis://:{}@cache",
        "https://example.com/feed?access_token={}&page=2",
        'SECRET_URL = "https://example.com/hooks/{}"',
        "Authorization: Bearer {}",
        "Authorization: Basic {}",
        "Authorization: Token {}",
        "authorization: apikey {}",
        '"Authorization": "{}"',
        'char password[] = "{}";',
        'var apiKey string = "{}"',
        'token: str | None = "{}"',
        'NSString *token = @"{}";',
        'SECRET_KEY = (\n    "{}"\n)',
        "API_TOKEN={} ./run.sh",
        "API_TOKEN ?= {}",
        '#define API_KEY "{}"',
        'os.getenv("SECRET_KEY", "{}")',
        'process.env.TOKEN || "{}"',
        "<password>{}</password>",
        "- name: DB_PASSWORD\n  value: {}",
        "https://hooks.slack" + ".com/services/{}",
        "bot123456789:AA{}",
        'config.get("db", "password", fallback("eu", "{}"))',
        'assertEquals("{}", settings.getApiKey());',
        "vault put --name api-key --format raw --data {} --force",
        "api_keys:\n  - {}",
        'setting(\n    "API_TOKEN",\n    "{}",\n)',
        "cqlsh -u shop -p {}",
    ],
)
def test_a_value_is_masked_by_what_stands_around_it(template):
    text = f"first\n{template}\nlast"
    assert mask(text.format(BODY)) == text.format(MASK)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ('password = "{}"', "Conference2022"),
        ('DB_PASSWORD_PROD = "{}"', "correct-horse-battery-9"),
        ("POSTGRES_PASSWORD={}", "CorrectHorseBattery2024"),
        ('SECRET_KEY = "{}"', f"django-insecure-{noise(20)}$(!{noise(27)}"),
        ('apiKey = "{}"', "sh@red0nline3"),
        ('token = "{}"', "-".join(noise(size, HEX) for size in (8, 4, 4, 4, 12))),
        ('token = "{}"', noise(32, string.ascii_letters)),
        ("mysql://root:{}@db/shop", "p@ss"),
        ("mysql://root:{}@db/shop", "%40home"),
        ("mysql://root:{}@db/shop", "123#abc"),
    ],
)
def test_so_are_passwords_that_people_choose_and_keys_of_odd_shapes(template, value):
    assert mask(template.format(value)) == template.format(MASK)


@pytest.mark.parametrize("letters", [HEX, ALPHANUMERIC, BASE64, string.ascii_lowercase + "0123456"])
def test_a_random_value_is_hardly_ever_taken_for_words(letters):
    lines = [f'token_value = "{noise(32, letters, seed)}"' for seed in range(1000)]
    assert sum(mask(line) == line for line in lines) <= 3


@pytest.mark.parametrize(
    "code",
    [
        'TOKEN_URL = "https://login.example.com/oauth2/token"',
        "'a11y_unknown_token',\n'a11y_aria_activedescendant_has_tabindex',",
        'field("password", "password_confirmation_2")',
        'count("tokens", "claude-3-5-sonnet-20241022")',
        'hash("password", "PBKDF2WithHmacSHA256")',
        "authorization = build_authorization_header_v2",
        'token: "https://api.example.com/v2/oauth2/access_token",',
        'String tokenEndpoint = "/oauth2/v1/token";',
        'PASSWORD_FILE = "./run/v2/db-password"',
        'Authorization: Digest uri="/", response="6af4d89c952f4dd4cc215a6878dc499d"',
        "private final Http2Connection.PropertyKey stateKey;",
        "docker run -u app -p 127.0.0.1:8080:80/tcp shop",
        'tokenizer = "google-t5/t5-small"',
        'tokenizer_id = "acme/Model-Small-3.1-24B-Instruct-2503"',
        'tokenizer_class = "T5TokenizerFast"',
        '"tokenizer": "Qwen2Tokenizer",',
        'TOKEN_PATTERN = r"[A-Za-z0-9_]+|\\s+"',
        'secretName = "ingress-proxies-0"',
        'secret = "test-secret-1"',
        'expectedToken: "client-valid-token-1",',
        "Builder tokenResponseBuilder = OAuth2AccessTokenResponse\n    .withToken(value);",
        "clientSecret: AUTH_AZURE_AD_B2C_CLIENT_SECRET",
        'secret_env = "S3_SECRET_ACCESS_KEY"',
        'password_hasher = "pbkdf2_sha256"',
        'password: "current-password"',
        '"password": "Enter your password"',
        "password: Uint8Array;",
        "password = form.cleaned_data['password1']",
        "var authKey = md5x(md5x('') + time);",
        "long TOKEN_BITS = 0x3ff6cfa00000000L;",
        'deepskyblue1 = "#00bfff"',
        "DB_PASSWORD=\nLOG_LEVEL=debug2",
        "example.com/sdk/credentials v1.19.4-0.20240116-4f2a9c1d7e3b/go.mod",
        "merge curl_cffi-*.whl -w build/universal2",
        "mkdir -p Build2024 && docker run -u 1000:1000 -p 8080:80 mysql",
        "kind: Secret\ndata:\n  a: {{ .Values.a | b64enc }}\n---\nkind: ConfigMap\ndata:\n  b: c",
        "- uses: shop/sync-all-the-files@main",
        f"- [Before](/play#{noise(30)}-pw-{noise(30)})\n- [After](/play#{noise(60)})",
        "task-list-for-the-current-user-2024",
        "sk-spinner-double-bounce-2-large",
        "sk-ssh-ed25519-cert-v01@openssh.com",
        'password = os.environ["DB_PASSWORD"]',
        'password = "${DB_PASSWORD_2024}"',
        'token_type = "refresh_token_grant"',
        "secret = derive_secret_from_seed_v2(seed)",
        "token = some_module_v2_access_token_value",
        "url = f'https://{user}:{password}@host'",
        "postgres://user:password@localhost/db",
        "http://localhost:8080?mail=ann@example.com",
        "Authorization: Bearer YOUR_OAUTH2_ACCESS_TOKEN",
        f'commit = "{noise(40, HEX)}"',
        f'image = "eyJ{noise(200)}"',
        f'pem.replace("{marker("BEGIN")}", "")\n'
        f'  .replaceAll(System.lineSeparator(), "").replace("{marker("END")}", "");',
        f"It starts with {marker('BEGIN')} and then has some lines of text before {marker('END')}",
        f'if text.startswith("{marker("BEGIN")}"):\n    return load_pkcs8_private_key(text)\n',
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert mask(code) == code


@pytest.mark.parametrize(
    ("name", "least"), [("fitted", 0.975), ("held out", 0.95), ("public code", 0.9)]
)
def test_nearly_all_generated_secrets_are_masked(name, least):
    secrets = list(generated_secrets.generate(3000, 1, generated_secrets.SETS[name]))
    sent = [text for _, text, value in secrets if generated_secrets.leaks(value, mask(text))]
    assert len(sent) <= (1 - least) * len(secrets), sent[:20]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_every_value_of_a_kubernetes_secret_is_masked(line_end):
    manifest = (
        "data:\n  user: {}\n  # The root's.\n  'a.b': \"{}\"\nkind: Secret\nstringData:\n"
        "  conf: |\n    {}\n  last: {}\ntype: Opaque\n---\nkind: ConfigMap\ndata:\n  a: b\n"
    ).replace("\n", line_end)
    values = "YWRtaW4=", "eA==", "url: db", "two words"
    assert mask(manifest.format(*values)) == manifest.format(*[MASK] * 4)


@pytest.mark.parametrize("ended", [True, False])
@pytest.mark.parametrize("count", [1, 25, 2000])
@pytest.mark.parametrize(
    "layout", ["{}\n", "{}\r\n", "{}\\n", '  + "{}\\n"\n', "# {}\n", "add('{}');\n"]
)
def test_a_private_key_is_masked_however_it_is_laid_out(layout, count, ended):
    lines = key_lines(count)
    whole = [marker("BEGIN"), *lines, *[marker("END")] * ended]
    text = "".join(map(layout.format, whole)) + "\nreturn connect(host)\n"
    masked = mask(text)
    assert not [line for line in lines if line[:8] in masked or line[-8:] in masked]
    assert masked.count("\n") == text.count("\n")
    assert masked.endswith("\nreturn connect(host)\n")


@pytest.mark.parametrize("kind", ["", "EC ", "OPENSSH ", "ENCRYPTED ", "SM2 "])
@pytest.mark.parametrize(("width", "headers"), [(8, ""), (70, "Proc-Type: 4,ENCRYPTED\n\n")])
def test_a_private_key_of_any_kind_is_one_mask(kind, width, headers):
    body = "\n".join(key_lines(9, width))
    masked = mask(f"{marker('BEGIN', kind)}\n{headers}{body}\n{marker('END', kind)}")
    assert (
        masked.split() == f"{marker('BEGIN', kind)} {headers} {MASK} {marker('END', kind)}".split()
    )


@pytest.mark.parametrize(
    "template",
    [
        "https://app:{}@db",
        f"https://{'u' * 500}:{{}}@db",
        f'password_{"of_the_" * 50}db{" " * 200}={" " * 200}"{{}}"',
        "Bearer {}",
        'getenv("SECRET", "{}")',
    ],
    ids=["password", "user", "name and spaces", "bearer", "default"],
)
def test_no_length_lets_a_secret_through(template):
    value = noise(500, string.ascii_letters) + noise(100_000)
    assert mask(template.format(value)) == template.format(MASK)


HOSTILE = [
    *"token token= token: token=' secret_ passw api_key:a".split(),
    *("token=aaaaaaaaaaaaaaaaaaaa", "token>", "token ", 'token "', "token:a ", "authorization:"),
    *"://a ://a: ://a:b@ eyJ eyJaaaaaaaa. eyJaaaaaaaa-".split(),
    *"sk- SG. SG.aaaaaaaaaaaaaaaaaaaaa dp.st. gh gl :AA Secret 1 a A + - [ [a \\ % @ ".split(),
    *(
        "curl -u a:",
        " -p",
        "a:b@tcp(",
        "password=a(",
        "key.",
        'a@a.a", "aaaaaaa1',
        "user a ",
        "data:\n ",
        'data: {"',
        " a:\n",
    ),
    *(" ", "\n", "Bearer ", "BEGIN ", marker("BEGIN"), marker("BEGIN")[2:-5], "A1 ", 'token"a'),
]


@pytest.mark.parametrize(
    "start", ["password=", "password='", "x://a:", marker("BEGIN"), "kind: Secret\ndata:\n"]
)
def test_hostile_text_takes_linear_time(start):
    """Quadratic work on texts of this size would outlast the time limit of a test."""
    for piece in HOSTILE:
        mask(f"{start}{piece * (60_000 // len(piece))}-1{start[-1:]}")


@given(st.lists(st.sampled_from([*HOSTILE, BODY, marker("END"), "'", "İ", "\r\n"])).map("".join))
def test_lines_keep_their_numbers(text):
    assert mask(text).count("\n") == text.count("\n")


@pytest.mark.parametrize("name", ["auth", "password", "token", "api_key", "secret"])
@pytest.mark.parametrize("form", ["{}: [{}]", "{}: {}", '{} = "{}"', "{}:\n  - {}", "{}: [{}, b]"])
def test_a_secret_that_a_person_made_up_is_masked_in_a_list_too(name, form):
    assert "marmalade" not in mask(form.format(name, "marmalade-sky-4471") + "\n")


def test_a_numbered_name_is_not_taken_for_a_token():
    code = "message_225 = 'No space between tokens'\n"
    assert mask(code) == code


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ('FTP_PASSWORD = "{}"', "purple monkey dishwasher"),
        ('FTP_PASSWORD = "{}"', "Larch2 correct horse"),
        ("db_password: '{}'", "Tr0ub4dor &3xK"),
        ('PROXIES = ["proxy2.shop.invalid:8000:bob:{}"]', "Birch9Larch2"),
        ('DSN = "https://{}@errors.shop.invalid/7"', noise(32, HEX)),
    ],
)
def test_a_password_with_spaces_or_after_an_address_is_masked(form, secret):
    assert mask(form.format(secret)) == form.format(MASK)


@pytest.mark.parametrize(
    "label", ["Mot de passe", "Forgot it?", "At least 8 letters", "is too short"]
)
def test_a_label_is_no_password(label):
    assert label in mask(f'"password": "{label}"')
