import logging
import tempfile
import threading
from pathlib import Path
from typing import Annotated

from typer import Option

from flowsieve.cli.resources import use_one_core


def demo(
    port: int = 8000,
    to: Annotated[
        str | None,
        Option(metavar="URL", help="Only send the flows, to a service that runs the demo model."),
    ] = None,
) -> None:
    """Serve a small bundled model and replay simulated traffic through it."""
    use_one_core()
    from flowsieve import logs
    from flowsieve.client import Client, Refused
    from flowsieve.demo import MODEL
    from flowsieve.demo.feed import feed
    from flowsieve.server import app
    from flowsieve.server.node import Node
    from flowsieve.settings import Settings

    stop = threading.Event()
    if to is not None:
        print("Sending simulated traffic until stopped.", flush=True)
        feed(Client(to, "sensor"), stop, lambda: None)
        return
    logs.configure(level=logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="flowsieve-demo-") as folder:
        # Built without the environment, so that demo state never reaches a real store.
        settings = Settings.model_construct(model=(MODEL,), port=port, data=Path(folder))
        node = Node(settings)
        shown: dict[str, str] = {}

        def show_alerts() -> None:
            for incident in node.engine.incidents.search("open", limit=20)[0]:
                if shown.get(incident.id) != incident.severity:
                    shown[incident.id] = incident.severity
                    count = f"flagged: {incident.flows}" if incident.flows else "with no labels"
                    line = f"{incident.severity:>6}  {incident.title}  ({count})"
                    print(f"alert {logs.printable(line)}", flush=True)

        def replay() -> None:
            try:
                feed(Client(settings.url, "sensor"), stop, show_alerts)
            except Refused as error:
                print(f"The replay has stopped. {error}", flush=True)

        def begin() -> None:
            print(
                f"Flowsieve demo. Open the console at {settings.url}/ and stop with Ctrl-C.\n"
                "The traffic is simulated, and this model is of no use on a real network.\n"
                "It was taught a port scan, an SSH brute force and a SYN flood. It was not taught\n"
                "the beacon that one inside host sends: confirm that incident, and watch the rest "
                "of it being caught.\n"
                "Another beacon and an exfiltration are found with no labels, from how two hosts\n"
                "behaved over the last few hours.\n",
                flush=True,
            )
            threading.Thread(target=replay, daemon=True).start()

        try:
            app.serve(node, settings, begin)
        finally:
            stop.set()
