"""Names and syntaxes for secrets. `VALUE` is the secret, and `NAME` or `na_me` is its name."""
