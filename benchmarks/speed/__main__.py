"""Time every interface on loopback: python -m benchmarks.speed DATA"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from benchmarks.speed import commands, gpu, served, traffic
from benchmarks.speed.load import Rows
from benchmarks.tables import table

#: Ours, theirs, and the required and the hoped-for ratio of their CPU to ours.
RATIOS = (
    ("the model on 1,000 flows", "Stock, the model on 1,000 flows", 10, 20),
    ("the model on 1 flow", "Stock, the model on 1 flow", 100, 200),
    ("1 JSON flow", "Ordinary FastAPI, 1 JSON flow", 1.5, ""),
    ("1 JSON flow", "BentoML, 1 JSON flow", 2, ""),
    ("1 JSON flow", "MLServer, 1 flow as a tensor", "", 2),
    ("1,000 JSON flows", "Ordinary FastAPI, 1,000 JSON flows", 2.5, 4),
    ("1,000 JSON flows", "BentoML, 1,000 JSON flows", 2.5, 4),
    ("1,000 flows as Arrow", "MLServer, 1,000 flows as a tensor", 1.3, 2),
    ("a CSV of a million flows", "Pandas and stock, a CSV of a million flows", 6, 12),
)
#: These may cost at most twice what benign traffic and an empty bank do; the hope is 1.3 times.
LOADED = ("all anomalous", "1,000 verdicts")
PARTS = ("targets", "requests", "log", "files", "streams", "waits", "gpu")


def cost_table(title: str, rows: Rows) -> dict[str, float]:
    """Print the rows, and return the CPU of each."""
    cpu = {}

    def cells() -> Iterator[list[str]]:
        for name, cost in rows:
            cpu[name] = cost.cpu_us_per_flow
            yield [name, *cost.cells()]

    table(title, ["", "CPU µs a flow", "Flows a second", "p50 ms", "p99 ms", "Peak MB"], cells())
    return cpu


def targets(site: traffic.Site, work: Path) -> None:
    from benchmarks.speed.models import beside_stock  # It loads TensorFlow.

    rows = chain(served.beside_peers(site, work), beside_stock(site, work))
    cpu = cost_table("Beside the peers", rows)
    ratios = (
        [ours, theirs.split(",")[0], f"{cpu[theirs] / cpu[f'Flowsieve, {ours}']:.2f}", *wanted]
        for ours, theirs, *wanted in RATIOS
    )
    table("Ratios", ["Flowsieve", "Beside", "Times less CPU", "Required", "Goal"], ratios)
    for case in LOADED:
        ratio = cpu[f"Flowsieve, 1,000 JSON flows, {case}"] / cpu["Flowsieve, 1,000 JSON flows"]
        print(f"\n1,000 JSON flows, {case}: {ratio:.2f} times the usual CPU (at most 2; goal 1.3).")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("data", type=Path, help="holds ids2017, ids2017-corrected, nsl-kdd, pcap")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path, help="keep the peers, models and files here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data, work = arguments.data.resolve(), (arguments.work or Path(scratch)).resolve()
        site = traffic.site(data, "ids2017", work)
        if "targets" in arguments.only:
            targets(site, work)
        for part, title, rows in (
            ("requests", "Other requests", served.other_requests(site, data, work)),
            ("log", "The flow log", served.flow_log(site)),
            ("files", "Commands", commands.files(site, data, work)),
            ("streams", "Streams", commands.streams(site, work)),
        ):
            if part in arguments.only:
                cost_table(title, rows)
        if "waits" in arguments.only:
            waits = ([name, f"{seconds:.3f}"] for name, seconds in commands.waits(site))
            table("Waits", ["", "Seconds"], waits)
        if "gpu" in arguments.only:
            print("\n### The GPU\n")
            gpu.report(site.model)


if __name__ == "__main__":
    main()
