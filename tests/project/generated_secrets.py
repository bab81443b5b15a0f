"""Secrets as people write them: a name, a syntax and a value, combined at random."""

import base64
import random
import string
import uuid

ALPHANUMERIC = string.ascii_letters + string.digits
# A quote or a backslash would have to be escaped, differently in each syntax.
PUNCTUATION = "".join(sorted(set(string.punctuation) - set("\"'`\\")))
WORDS = "amber harbor winter maple tiger coffee rocket violet garden monkey silver dragon".split()

PASSWORD_NAMES = """
    password, db password, db pass, mysql root password, smtp passwd, admin pwd, redis pw,
    pgpassword, keystore passphrase, client secret, jwt secret, secret key, db password prod,
    wifi psk, ldap bind credentials, session secret, mail pass, requirepass
"""
KEY_NAMES = """
    api key, apikey, jwt signing key, encryption key, access token, auth token, gh pat, master key,
    aws secret access key, hash salt, license key, refresh token, private key, npm auth, app key
"""
SYNTAXES = [
    "NAME=VALUE",
    "export NAME='VALUE'",
    "    environment:\n      - NAME=VALUE\n      - DEBUG=1",
    "    environment:\n      NAME: VALUE\n      DEBUG: 1",
    '      - "NAME=VALUE"',
    "spring.datasource.na.me=VALUE",
    "[db]\nna_me = VALUE\nport = 5432",
    "na_me: >-\n  VALUE\nport: 5432",
    'NAME = "VALUE"',
    "const naMe: string = 'VALUE';",
    '{"naMe":"VALUE","port":5432}',
    '"{\\"naMe\\": \\"VALUE\\"}"',
    "define('NAME', 'VALUE');",
    "'na_me' => env('NAME', 'VALUE'),",
    'private static final String NAME = "VALUE";',
    'naMe := []byte("VALUE")',
    'config.setNaMe("VALUE");',
    'connect(host="db", na_me="VALUE")',
    'os.environ.get("NAME", "VALUE")',
    "process.env.NAME ?? 'VALUE'",
    "<naMe>VALUE</naMe>",
    '<add key="NaMe" value="VALUE" />',
    "- name: NAME\n  value: VALUE",
    'variable "na_me" {\n  type    = string\n  default = "VALUE"\n}',
    "ENV NAME VALUE",
    "docker run -e NAME='VALUE' shop",
    "shop serve --na-me VALUE --port 80",
    "shop serve --na-me=VALUE",
    "NAME: ${NAME:-VALUE}",
    "Server=db;NaMe=VALUE;Database=shop",
    'if na_me == "VALUE":',
    "**NaMe:** `VALUE`",
]
UNNAMED = [
    "curl -s -u deploy:VALUE https://shop.example/api",
    "curl https://shop.example/api \\\n  --user 'deploy:VALUE'",
    "mysql -h db -u root -pVALUE shop",
    "sshpass -p 'VALUE' ssh deploy@shop.example",
    "CREATE USER shop IDENTIFIED BY 'VALUE';",
    "ALTER ROLE shop WITH PASSWORD 'VALUE';",
    'requests.get(url, auth=("deploy", "VALUE"))',
    'DriverManager.getConnection(url, "shop", "VALUE");',
    "apiVersion: v1\nkind: Secret\nmetadata:\n  name: shop\ndata:\n  other: VALUE\n",
]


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


def generate(count, seed, passwords, keys, syntaxes, unnamed):
    """Yield each secret's syntax, text and value. Half of the values are passwords."""
    dice = random.Random(seed)
    for _ in range(count):
        syntax = dice.choice([*syntaxes, *unnamed])
        kind = dice.choice([machine_made] * 2 + [from_a_password_manager, chosen_by_a_person])
        is_key = kind is not chosen_by_a_person and dice.random() < 0.5
        name, value = dice.choice((keys if is_key else passwords).split(",")), kind(dice)
        yield syntax, spelt(syntax, name).replace("VALUE", value), value


def leaks(value, masked):
    """A secret counts as sent if any five of its characters in a row are still there."""
    return any(value[start : start + 5] in masked for start in range(len(value) - 4))


FIRST = PASSWORD_NAMES, KEY_NAMES, SYNTAXES, UNNAMED

# These were written down after the rules, to measure them on what they were not made for.
LATER_PASSWORD_NAMES = """
    rabbitmq default pass, sa password, gf security admin password, truststore password, ftp pwd,
    bind pw, root pw, webhook secret, nextauth secret, secret key base, mqtt passcode, userpass,
    vault unseal passphrase, db password staging, broker password 2, superuser password,
    oauth consumer secret, basic auth creds, sql password master, admin login pin, cookie secret
"""
LATER_KEY_NAMES = """
    stripe key, fernet key, hmac key, rails master key, bot token, azure devops pat, sas token,
    storage account key, signing key v2, deploy token prod, service role key, x api key, nonce salt,
    password pepper, subscription key, tunnel token, shared access signature, bearer,
    mapbox apitoken
"""
LATER_SYNTAXES = [
    '$env:NAME = "VALUE"',
    "set NAME=VALUE",
    "set -gx NAME 'VALUE'",
    'Environment="NAME=VALUE"',
    "ARG NAME=VALUE",
    "NAME := VALUE",
    "na_me <- 'VALUE'",
    '{:na-me "VALUE" :port 5432}',
    'config :shop, na_me: "VALUE", port: 5432',
    '{na_me, "VALUE"}.',
    'val naMe: String = "VALUE"',
    'let na_me = String::from("VALUE");',
    'env::var("NAME").unwrap_or("VALUE".into())',
    "ENV.fetch('NAME') { 'VALUE' }",
    "ENV['NAME'] ||= 'VALUE'",
    "my $na_me = 'VALUE';",
    'public string NaMe { get; set; } = "VALUE";',
    'Dim NaMe As String = "VALUE"',
    'props.put("na.me", "VALUE");',
    'os.Setenv("NAME", "VALUE")',
    "parser.add_argument('--na-me', default='VALUE')",
    'na_me: SecretStr = Field(default="VALUE")',
    '<property name="naMe" value="VALUE"/>',
    '<entry key="na.me">VALUE</entry>',
    "<key>NaMe</key>\n<string>VALUE</string>",
    '<Client naMe="VALUE" retries={3} />',
    '{"name": "NAME", "value": "VALUE"}',
    '{"ParameterKey": "NaMe", "ParameterValue": "VALUE"}',
    "db: {host: db, na_me: VALUE, port: 5432}",
    "na_me: 'VALUE'  # rotate in May",
    'na_me "VALUE";',
    "java -Dna.me=VALUE -jar shop.jar",
    "helm install shop . --set auth.naMe=VALUE",
    "kubectl create secret generic shop --from-literal=na-me='VALUE'",
    "curl -H 'na-me: VALUE' https://shop.example",
    "| NAME | VALUE |",
    "# The old na_me was VALUE",
    "insert into settings values ('na_me', 'VALUE');",
    'set(NAME "VALUE")',
    "NAME=VALUE\r",
]
LATER_UNNAMED = [
    "mysqldump -u root -p'VALUE' shop > shop.sql",
    "docker login -u deploy -p VALUE registry.example",
    "redis-cli -h cache -a VALUE ping",
    "sqlcmd -S db -U sa -P 'VALUE'",
    'smtp.login("deploy@shop.example", "VALUE")',
    'new NetworkCredential("deploy", "VALUE");',
    'sql.Open("mysql", "shop:VALUE@tcp(db:3306)/shop")',
    "echo 'root:VALUE' | chpasswd",
    '{"kind": "Secret", "stringData": {"other": "VALUE"}}',
]
LATER = LATER_PASSWORD_NAMES, LATER_KEY_NAMES, LATER_SYNTAXES, LATER_UNNAMED
