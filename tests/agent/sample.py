"""Flows that can be told apart on arrival, and ways to see what arrived."""

from dataclasses import dataclass

from tests.support import FLOWSIEVE, Process


@dataclass
class Sample:
    header: str
    attacks: list[str]
    benign: list[str]

    def lines(self, start, stop):
        """Each flow's source port is its number, and every tenth is flagged."""
        rows = []
        for number in range(start, stop):
            pool = self.benign if number % 10 else self.attacks
            cells = pool[number % len(pool)].split(",")
            cells[self.header.split(",").index("src_port")] = str(number)
            rows.append(",".join(cells) + "\n")
        return "".join(rows)

    def csv(self, start, stop):
        return f"{self.header}\n{self.lines(start, stop)}"


def append(path, text):
    with path.open("a", newline="") as file:
        file.write(text)


def watch(path, url, folder, *options, env=None):
    return Process([FLOWSIEVE, "watch", path, "--to", url, *options], folder / "watch.log", env)


def logged(server):
    return server.http.get("/flows", params={"limit": 5_000}).json()["flows"]


def arrived(server):
    return sorted(flow["src_port"] for flow in logged(server))


def incidents(server):
    found = server.http.get("/incidents", params={"limit": 1_000}).json()["incidents"]
    return {incident["id"]: incident["flows"] for incident in found}


def flows_in_incidents(server):
    return sum(incidents(server).values())
