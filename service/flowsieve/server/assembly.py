"""Build a service from its settings."""

from flowsieve.history.flow_log.log import FlowLog
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.pipeline.service import Service
from flowsieve.server.eve import EveWriter
from flowsieve.settings import Settings
from flowsieve.store import Store
from flowsieve.store.sqlite import SqliteStore


def assemble(settings: Settings) -> Service:
    model = None
    if settings.model is not None:
        model = Model(Bundle.load(settings.model), settings.device)
    flow_log = None
    if settings.flow_log_mb:
        size, age = int(settings.flow_log_mb * 2**20), settings.flow_log_days * 86_400
        flow_log = FlowLog(settings.data / "flows", size, age)
    eve = None if settings.eve is None else EveWriter(settings.eve)
    return Service(_open_store(settings), model, flow_log, eve, settings.device)


def _open_store(settings: Settings) -> Store:
    if settings.redis is not None:
        from flowsieve.store.redis import RedisStore

        return RedisStore(settings.redis.get_secret_value())
    # Flows and incidents say who talks to whom, so they are for the owner alone.
    settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return SqliteStore(settings.data / "store.sqlite")
