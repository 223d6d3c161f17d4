from flowsieve.cli import options
from flowsieve.cli.resources import use_one_core


def serve(
    model: options.Models = None,
    host: options.Host = None,
    port: options.Port = None,
    data: options.Data = None,
    redis: options.Redis = None,
    device: options.Device = None,
    eve: options.Eve = None,
    flow_log_mb: options.FlowLogMb = None,
    flow_log_days: options.FlowLogDays = None,
    history_mb: options.HistoryMb = None,
    home_net: options.HomeNet = None,
    settings_file: options.SettingsFile = None,
    allowed_hosts: options.AllowedHosts = None,
    log_format: options.LogFormat = None,
) -> None:
    """Score flows over HTTP. With no model, gather them for training.

    Each option is also an environment variable: --flow-log-mb is FLOWSIEVE_FLOW_LOG_MB.
    """
    given = dict(locals())
    use_one_core()
    from flowsieve import logs
    from flowsieve.server import app
    from flowsieve.server.node import Node
    from flowsieve.settings import Settings

    settings = Settings.load(**given)
    settings.check_access()
    logs.configure(settings.log_format)
    app.serve(Node(settings), settings)
