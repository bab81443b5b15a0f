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


# Each further set was written down once the rules passed the sets before it, to measure them on
# what they were not made for.
SECOND_PASSWORD_NAMES = """
    rabbitmq default pass, sa password, gf security admin password, truststore password, ftp pwd,
    bind pw, root pw, webhook secret, nextauth secret, secret key base, mqtt passcode, userpass,
    vault unseal passphrase, db password staging, broker password 2, superuser password,
    oauth consumer secret, basic auth creds, sql password master, admin login pin, cookie secret
"""
SECOND_KEY_NAMES = """
    stripe key, fernet key, hmac key, rails master key, bot token, azure devops pat, sas token,
    storage account key, signing key v2, deploy token prod, service role key, x api key, nonce salt,
    password pepper, subscription key, tunnel token, shared access signature, bearer,
    mapbox apitoken
"""
SECOND_SYNTAXES = [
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
SECOND_UNNAMED = [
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

THIRD_PASSWORD_NAMES = """
    elastic password, neo4j password, grafana admin pass, proxy passwd, oracle pwd, vnc pw,
    ssh key passphrase, minio secret key, app secret, csrf secret, radius shared secret, ipsec psk,
    replica password, password readonly, database password live, cert password, registry credential,
    imap pass, django superuser password, totp secret
"""
THIRD_KEY_NAMES = """
    sendgrid api key, twilio auth token, datadog app key, cosmos key, session signing key,
    vault root token, gitlab pat, csrf salt, admin api token, data encryption key, webhook key,
    registration token, maps key, write key, agent token ci, consumer key, otp seed
"""
THIRD_SYNTAXES = [
    'declare -x NAME="VALUE"',
    "setenv NAME VALUE",
    'setx NAME "VALUE"',
    "SetEnv NAME VALUE",
    'fastcgi_param NAME "VALUE";',
    "heroku config:set NAME='VALUE'",
    "gh secret set NAME --body 'VALUE'",
    "aws ssm put-parameter --name /shop/na-me --value 'VALUE'",
    "Connect-Shop -NaMe 'VALUE'",
    '$naMe = ConvertTo-SecureString "VALUE" -AsPlainText',
    'local na_me = "VALUE"',
    'static let naMe = "VALUE"',
    "final String _naMe = r'VALUE';",
    'const std::string kNaMe{"VALUE"};',
    'static const char *na_me = "VALUE";',
    'naMe :: Text\nnaMe = "VALUE"',
    '@na_me "VALUE"',
    '(setq na-me "VALUE")',
    "let g:na_me = 'VALUE'",
    'services.shop.naMe = "VALUE";',
    "self.na_me = na_me or 'VALUE'",
    "def connect(host, na_me: str = 'VALUE'):",
    'monkeypatch.setenv("NAME", "VALUE")',
    'cfg["na_me"] = "VALUE"',
    "$config['shop']['na_me'] = 'VALUE';",
    'Config{Host: "db", NaMe: "VALUE"}',
    '.withEnv("NAME", "VALUE")',
    'buildConfigField "String", "NAME", \'"VALUE"\'',
    '<string name="na_me">VALUE</string>',
    '<meta-data android:name="shop.NAME" android:value="VALUE" />',
    '<input type="hidden" name="na_me" value="VALUE">',
    "  - key: NAME\n    value: 'VALUE'",
    "na_me: !!str VALUE",
    "na_me: &shared VALUE",
    "na_me = '''VALUE'''",
    "NAME\tVALUE",
    "2024-01-31 INFO starting with na_me=VALUE retries=3",
    "// NaMe: VALUE",
    "SET na_me = 'VALUE';",
    "host=db port=5432 na_me=VALUE sslmode=require",
]
THIRD_UNNAMED = [
    "curl --user admin:VALUE -X POST https://shop.example",
    "mongosh -u shop -p 'VALUE'",
    "ldapsearch -x -D cn=admin -w 'VALUE'",
    "htpasswd -b users deploy 'VALUE'",
    'HTTPBasicAuth("deploy", "VALUE")',
    "mysqli_connect('db', 'shop', 'VALUE', 'shop');",
    "keytool -list -storepass VALUE",
    'GRANT ALL ON shop.* TO shop IDENTIFIED BY "VALUE";',
    "items:\n- kind: Secret\n  stringData:\n    other: |\n      VALUE\n",
]

FOURTH_PASSWORD_NAMES = """
    influxdb admin password, nats pass, sftp password, guest passwd, dba pwd, svc account pw,
    gpg passphrase, slack signing secret, turn static secret, hmac secret, backup password,
    couchdb password, mailer password eu, zip password, proxy credentials, wpa passphrase,
    snmp auth password, github client secret, temp password, master pass
"""
FOURTH_KEY_NAMES = """
    algolia admin key, mailgun key, sonar token, pusher app key, cookie signing key, aes key,
    runner token, id token, csrf token, personal access token, ado pat, secure auth salt,
    functions key, ingest key, sync token prod, primary access key, session cookie
"""
FOURTH_SYNTAXES = [
    "readonly NAME=VALUE",
    "env NAME='VALUE' ./migrate",
    "echo 'NAME=VALUE' >> settings",
    ': "${NAME:=VALUE}"',
    '[Environment]::SetEnvironmentVariable("NAME", "VALUE", "User")',
    "fly secrets set NAME=VALUE",
    "terraform apply -var 'na_me=VALUE'",
    "ansible-playbook site.yml -e na_me=VALUE",
    "git config shop.naMe 'VALUE'",
    "dotnet user-secrets set 'Shop:NaMe' 'VALUE'",
    'pub const NAME: &\'static str = "VALUE";',
    'const na_me: []const u8 = "VALUE";',
    '#define NAME "VALUE"',
    'NSString *const kNaMe = @"VALUE";',
    'private val naMe by lazy { "VALUE" }',
    '@Value("${shop.na-me:VALUE}")',
    'System.getProperty("na.me", "VALUE")',
    'Shop.builder().naMe("VALUE").build();',
    'viper.SetDefault("na_me", "VALUE")',
    'flag.String("na-me", "VALUE", "what to log in with")',
    "Sys.setenv(NAME = 'VALUE')",
    "putenv('NAME=VALUE');",
    "{ :na_me => 'VALUE' }",
    "let(:na_me) { 'VALUE' }",
    "const { naMe = 'VALUE' } = options;",
    "await page.fill('#na-me', 'VALUE');",
    "headers.append('X-NaMe', `VALUE`);",
    "NAME: Final[str] = 'VALUE'",
    "settings.update({'NAME': b'VALUE'})",
    "v_na_me VARCHAR2(100) := 'VALUE';",
    "UPDATE users SET na_me = 'VALUE' WHERE id = 1;",
    '<Setting Name="NaMe">\n  <Value>VALUE</Value>\n</Setting>',
    "<shop:NaMe>VALUE</shop:NaMe>",
    '{\n  "key": "naMe",\n  "value": "VALUE",\n  "enabled": true\n}',
    'shop = { na-me = "VALUE", port = 1 }',
    "na_me:\n  VALUE\nport: 1",
    "    option na_me 'VALUE'",
    "na_me,VALUE,2024-01-31",
    "- NaMe: VALUE (ask before you change it)",
    "{% set na_me = 'VALUE' %}",
]
FOURTH_UNNAMED = [
    'curl -fsSL -u "$USER:VALUE" https://shop.example',
    "mariadb-dump --user=root -pVALUE shop",
    "helm registry login registry.example -u deploy -p 'VALUE'",
    "unzip -P 'VALUE' backup.zip",
    "pika.PlainCredentials('shop', 'VALUE')",
    "ftp.login(user, 'VALUE')",
    "new PDO($dsn, 'shop', 'VALUE');",
    "openssl pkcs12 -in shop.p12 -passin pass:VALUE",
    "kind: Secret\ntype: kubernetes.io/tls\ndata: {other: 'VALUE'}",
]

# These are the forms in which well-known sample passwords stand in public code, found by searching
# for the passwords and not for names. Each distinct form counts once, however common it is.
FIFTH_PASSWORD_NAMES = """
    db password, test password, valid pass, plain pass, mssql sa password, password confirmation,
    admin password, admin pass, seed admin password, server password, default sa password,
    database password, jwt secret, session secret, auth secret, aws secret, jwt secret key, password
"""
FIFTH_KEY_NAMES = """
    gemini api key, groq api key, next public openai api key, llm key, google generative ai api key,
    aws secret access key, secret access key, aws secret key, admin token, api key, vault token
"""
FIFTH_SYNTAXES = [
    'na_me: "VALUE"',
    'const NAME = "VALUE";',
    "user { 'ann':\n  na_me   => 'VALUE',\n}",
    'private const val NAME = "VALUE" // for everyone',
    "/**\n * NaMe must be long\n * @example VALUE\n */",
    "cat > settings << 'EOF'\nNAME=VALUE\nDB_HOST=db\nEOF",
    "// Step 2: type 'VALUE' in the 'NAME' field",
    '///     "naMe": "VALUE"',
    "const naMe = await bcrypt.hash('VALUE', 12);",
    'curl -d \'{\n  "naMe": "VALUE"\n}\'',
    "- **NaMe**: VALUE",
    "body: JSON.stringify({ user: 'admin', naMe: 'VALUE' })",
    "Email: ann@shop.example\nNaMe: VALUE",
    "shop.run(\"NAME='VALUE'\");",
    "-- The first account (na_me: VALUE - see above)",
    '-- The na_me hash below is that of "VALUE"',
    'USERS=[{"login":"ann","naMe":"VALUE"},{"login":"bo"}]',
    'const naMe = process.env.NAME ?? process.env.DEMO ?? "VALUE";',
    'The NaMe is written in plain text (`"VALUE"`) and never rotated.',
    'NAME: z.string().min(8).default("VALUE"),',
    'admin.na_me = "VALUE" if admin.new_record?',
    'public const string NaMe = "VALUE";',
    "const isSet = naMe && naMe !== 'VALUE';",
    'export NAME="VALUE"',
    'onChange={e => setNaMe(e.target.value)}\n  placeholder="VALUE"',
    '("NAME=VALUE",',
    'creds := Login{ID: "shop", NaMe: "VALUE"}',
    'const line = "\\nconst NaMe = \\"VALUE\\"\\n"',
    '"Server=db,1433;User Id=sa;NaMe=VALUE;Encrypt=false;"',
    'const NAME: &str = "VALUE";',
    "Server=db; User Id=sa; NaMe=VALUE;",
    'docker run -e "ACCEPT=Y" -e "NAME=VALUE" -p 1433:1433 db',
    '[("USER", "admin"), ("NAME", "VALUE")]',
    "NAME = os.getenv('NAME', 'VALUE')",
    'NAME: str = "VALUE"',
    "  - NAME=VALUE\n  - PORT=80",
    'assert settings.NAME == "VALUE"',
    'na_me: SecretStr = Field(default=SecretStr("VALUE"))',
    "| Safety | NAME | VALUE | Signs the sessions |",
    '{"login na_me=VALUE user=ann", "login"},',
    'errors.New("vault: na_me VALUE expired")',
    'let a = key_from_na_me("VALUE", 1).unwrap();',
    'log.info("login", na_me="VALUE", headers={})',
    "await app.getByTestId('na-me').fill('VALUE')",
]
FIFTH_UNNAMED = [
    '["sshpass", "-p", "VALUE"]',
    "require.postgres.user('shop', 'VALUE')",
    "DATABASE_URL=postgres://app:VALUE@db:5432/app",
    "REDIS_URL=redis://:VALUE@cache:6379",
    "Invoke-Shop -All -u shop.example\\ann -p VALUE",
    "Admin:   ann@shop.example / VALUE",
    "onClick={() => fillDemo('ann@shop.example', 'VALUE')}",
    "(sign in as `ann@shop.example` / `VALUE`)",
    'sign(request, keyId, "VALUE", "us-east-1")',
]
SETS = {
    "first": (PASSWORD_NAMES, KEY_NAMES, SYNTAXES, UNNAMED),
    "second": (SECOND_PASSWORD_NAMES, SECOND_KEY_NAMES, SECOND_SYNTAXES, SECOND_UNNAMED),
    "third": (THIRD_PASSWORD_NAMES, THIRD_KEY_NAMES, THIRD_SYNTAXES, THIRD_UNNAMED),
    "fourth": (FOURTH_PASSWORD_NAMES, FOURTH_KEY_NAMES, FOURTH_SYNTAXES, FOURTH_UNNAMED),
    "fifth": (FIFTH_PASSWORD_NAMES, FIFTH_KEY_NAMES, FIFTH_SYNTAXES, FIFTH_UNNAMED),
}
