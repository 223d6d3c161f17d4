"""A client for a running service, shared by the commands that take a URL."""

from typing import Any

import httpx

from flowsieve.errors import FlowsieveError
from flowsieve.settings import Tokens, is_loopback


class Unreachable(FlowsieveError):
    """The service gave no answer, or asked for another try later."""


class Refused(FlowsieveError):
    """The service refused the request, and would again."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """The token comes from the URL's password, or else from the role's FLOWSIEVE_*_TOKEN."""

    def __init__(self, url: str, role: str = "analyst", timeout: float = 120) -> None:
        try:
            given = httpx.URL(url if "://" in url else f"http://{url}")
        except httpx.InvalidURL:
            given = httpx.URL()
        if given.scheme not in ("http", "https") or not given.host:
            raise FlowsieveError("Give the service's address in the form http://127.0.0.1:8000.")
        path = given.path.rstrip("/").removesuffix("/score")
        #: Without its credentials, so that it is safe to print.
        self.url = str(given.copy_with(userinfo=b"", path=path, query=None, fragment=None))
        tokens = Tokens.load().by_role()
        token = given.password or tokens.get(role) or tokens.get("analyst")
        self._http = httpx.Client(
            base_url=self.url,
            params=given.params,
            auth=(given.username, token) if token else None,
            timeout=httpx.Timeout(timeout, connect=10),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=not is_loopback(given.host),
        )
        variable = f"FLOWSIEVE_{role.upper()}_TOKEN"
        self._unauthorised = f"{self.url} needs a token. Set {variable}."
        if token:
            source = variable if role in tokens else "FLOWSIEVE_ANALYST_TOKEN"
            source = "the URL" if given.password else source
            self._unauthorised = (
                f"{self.url} refused the token in {source}. It must be the service's {variable}."
            )

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.RequestError as error:
            raise Unreachable(f"No answer from {self.url}: {error}. Is it running?") from error
        if response.is_success:
            return response
        try:
            reason = str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            reason = f"{self.url} answered {response.status_code}. Is that Flowsieve's address?"
        if response.status_code == 401:
            reason = self._unauthorised
        if response.is_server_error or response.status_code in (408, 429):
            raise Unreachable(reason)
        raise Refused(response.status_code, reason)
