"""A process with no background jobs, whose steps a test takes itself."""

import time

from flowsieve import demo
from flowsieve.scored import Origin
from flowsieve.server.node import Node
from flowsieve.settings import Settings


class Driven(Node):
    def __init__(self, folder, **settings):
        super().__init__(Settings(**{"data": folder, "model": [demo.MODEL]} | settings))

    def score(self, csv, sensor="default", batch_id=None):
        return self.intake.take(csv.encode(), "csv", Origin(time.time(), sensor, "", batch_id))

    def detect(self):
        self.leader.lease.renew(time.monotonic())
        self.leader.step(time.time(), hurry=True)

    def settle(self):
        self.follow()
        self.flush()
        self.detect()

    def flows_in_incidents(self):
        return sum(incident.flows for incident in self.engine.incidents.search(limit=10_000)[0])
