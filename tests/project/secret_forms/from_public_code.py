"""The forms in which well-known sample passwords stand in public code.

They were found by searching for the passwords, and not for names. Each counts once, however common.
"""

PASSWORD_NAMES = """
    db password, test password, valid pass, plain pass, mssql sa password,
    password confirmation, admin password, admin pass, seed admin password, server password,
    default sa password, database password, jwt secret, session secret, auth secret, aws secret,
    jwt secret key, password
"""
KEY_NAMES = """
    gemini api key, groq api key, next public openai api key, llm key,
    google generative ai api key, aws secret access key, secret access key, aws secret key,
    admin token, api key, vault token
"""
SYNTAXES = [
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
UNNAMED = [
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
