"""A service's settings. Each is an option, a FLOWSIEVE_ variable, or a file of secrets."""

import ipaddress
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, ValidationError, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from flowsieve.errors import FlowsieveError


class Tokens(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FLOWSIEVE_", env_ignore_empty=True)

    #: May only score.
    sensor_token: SecretStr | None = None
    #: May only read /metrics.
    metrics_token: SecretStr | None = None
    #: May do everything.
    analyst_token: SecretStr | None = None

    @classmethod
    def load(cls, **options: Any) -> Self:
        """Options that were given win over the environment, and that over the secret files."""
        given = {name: value for name, value in options.items() if value is not None}
        secrets = os.environ.get("FLOWSIEVE_SECRETS_DIR") or None
        if secrets is not None and not Path(secrets).is_dir():
            raise FlowsieveError(f"FLOWSIEVE_SECRETS_DIR is {secrets}, which is not a folder.")
        given["_secrets_dir"] = secrets
        try:
            return cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            option = f"--{name.replace('_', '-')} (FLOWSIEVE_{name.upper()})"
            raise FlowsieveError(f"{option}: {problem['msg']}.") from None

    def by_role(self) -> dict[str, str]:
        roles = {
            "sensor": self.sensor_token,
            "metrics": self.metrics_token,
            "analyst": self.analyst_token,
        }
        tokens = {role: token.get_secret_value().strip() for role, token in roles.items() if token}
        return {role: token for role, token in tokens.items() if token}


class Settings(Tokens):
    #: One for each source. A variable separates them as PATH does.
    model: Annotated[tuple[Path, ...], NoDecode] = ()
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65_535)
    data: Path = Path("flowsieve-data")
    #: Secret because the URL may hold a password.
    redis: SecretStr | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    eve: Path | None = None
    flow_log_mb: float = Field(2_048, ge=0)
    flow_log_days: float = Field(14, gt=0)
    history_mb: float = Field(8_192, ge=64)
    #: Networks beside the private ranges. A variable separates them with commas.
    home_net: Annotated[tuple[str, ...], NoDecode] = ()
    #: The settings file: networks, names, watchlists and thresholds.
    settings_file: Path | None = None
    #: Further names that a service on loopback answers to, separated by commas.
    allowed_hosts: str = ""
    log_format: Literal["text", "json"] = "text"

    @field_validator("model", "home_net", mode="before")
    @classmethod
    def _split(cls, given: Any, info: ValidationInfo) -> Any:
        separator = os.pathsep if info.field_name == "model" else ","
        return [*filter(None, given.strip().split(separator))] if isinstance(given, str) else given

    @property
    def url(self) -> str:
        return (
            f"http://[{self.host}]:{self.port}"
            if ":" in self.host
            else f"http://{self.host}:{self.port}"
        )

    def check_access(self) -> None:
        tokens = self.by_role()
        if len(set(tokens.values())) < len(tokens):
            raise FlowsieveError("The sensor, metrics and analyst tokens must all differ.")
        if not tokens and not is_loopback(self.host):
            raise FlowsieveError(
                f"Listening on {self.host} needs tokens. Set FLOWSIEVE_ANALYST_TOKEN, "
                "FLOWSIEVE_SENSOR_TOKEN and FLOWSIEVE_METRICS_TOKEN to long random strings, "
                "for example from: openssl rand -hex 24"
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
