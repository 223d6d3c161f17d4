"""Who may call what."""

import base64
import hmac
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from flowsieve.server.replies import Refusal
from flowsieve.settings import Settings, is_loopback

PROBES = ("/healthz", "/readyz")
_ALLOWED = {"sensor": ("POST", "/score"), "metrics": ("GET", "/metrics")}


class Access:
    def __init__(self, settings: Settings) -> None:
        settings.check_access()
        self._tokens = {role: token.encode() for role, token in settings.by_role().items()}
        self._on_loopback = is_loopback(settings.host)
        self._hosts = {name.strip().lower() for name in settings.allowed_hosts.split(",")} - {""}

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> str:
        """The caller's name, if the request may go ahead."""
        host = headers.get(b"host", b"localhost")
        # A foreign name that resolves to loopback is how a web page would reach this service.
        if self._on_loopback and not (known := _host_name(host))[1] and known[0] not in self._hosts:
            raise Refusal(403, "This Host is not allowed. Use localhost, or set --allowed-hosts.")
        if method not in ("GET", "HEAD") and _is_cross_site(headers, host):
            raise Refusal(403, "Requests from other web sites are refused.")
        name, secret = _credentials(headers.get(b"authorization"))
        if not self._tokens or path in PROBES:
            return name
        roles = [role for role, token in self._tokens.items() if hmac.compare_digest(secret, token)]
        if not roles:
            raise Refusal(401, "Send a token, as a bearer token or as the Basic password.")
        if roles[0] != "analyst" and _ALLOWED[roles[0]] != (method, path):
            raise Refusal(403, f"The {roles[0]} token may only {' '.join(_ALLOWED[roles[0]])}.")
        return name


@lru_cache(maxsize=64)
def _host_name(header: bytes) -> tuple[str, bool]:
    """The name in a Host header, and whether it is loopback."""
    try:
        name = urlsplit(f"//{header.decode()}").hostname or ""
    except ValueError:
        return "", False
    return name, is_loopback(name)


def _is_cross_site(headers: Mapping[bytes, bytes], host: bytes) -> bool:
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != host.lower()


def _credentials(header: bytes | None) -> tuple[str, bytes]:
    if header is None:
        return "analyst", b""
    scheme, _, value = header.partition(b" ")
    if scheme.lower() != b"basic":
        return "analyst", value.strip() if scheme.lower() == b"bearer" else b""
    try:
        user, _, password = base64.b64decode(value).partition(b":")
    except ValueError:
        return "analyst", b""
    # Someone who types the token as their name too must not see it stored with their verdicts.
    name = "" if user == password else user.decode(errors="replace")[:100]
    return name or "analyst", password
