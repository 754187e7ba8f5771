"""Makes what a target said fit to show and to save. The oracle judges it as it came."""

from __future__ import annotations

import re
from functools import cache
from typing import Any
from urllib.parse import quote

LIKE_A_PASSWORD = re.compile(
    r"""(postgres[+\w]{0,20}://[^:/@\s"]{0,64}:)[^@\s"]+(?=@)|(password=)[^\s"\\]+"""
)


def masked(value: Any, dsn: str | None) -> Any:
    """JSON data, less the password of `dsn` or of any other DSN, and less what UTF-8 can't hold."""
    if isinstance(value, dict):
        return {masked(key, dsn): masked(item, dsn) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(masked(item, dsn) for item in value)
    if not isinstance(value, str):
        return value
    text = _password(dsn).sub("***", value)
    return LIKE_A_PASSWORD.sub(r"\1\2***", text).encode(errors="backslashreplace").decode()


@cache
def _password(dsn: str | None) -> re.Pattern[str]:
    password = ""
    if dsn:
        from psycopg.conninfo import conninfo_to_dict

        password = str(conninfo_to_dict(dsn).get("password", ""))
    forms = "|".join(map(re.escape, (password, quote(password, safe=""), repr(password)[1:-1])))
    # A short one counts only as a whole word, or "postgres" would spoil every "postgresql".
    return re.compile(
        "(?!)" if not password else forms if len(password) > 8 else rf"(?<!\w)(?:{forms})(?!\w)"
    )
