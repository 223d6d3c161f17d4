"""Regenerate the demo's sample flows and model from simulated traffic. No packet is sent.

Needs the `train` extra, tcpdump, and the Python meter on PATH:

    uv tool install cicflowmeter==0.2.0 --with scapy==2.5.0 --python 3.11
    python scripts/make_demo.py [--work FOLDER]
"""

import argparse
import gzip
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from demo_traffic import attacks
from demo_traffic.capture import Capture
from demo_traffic.ordinary import add_new_backup, add_ordinary

from flowsieve.demo import FLOWS, MODEL
from flowsieve.flows import Flows
from flowsieve.flows.labels import BENIGN
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.sources.formats.files import read_flows

MORNING = int(datetime(2025, 3, 4, 9, tzinfo=UTC).timestamp())
MAX_FILE_BYTES = 1_500_000

#: The share of each label's flows that the model must flag for the demo to make its point.
FLAGGED = {
    BENIGN: (0.0, 0.005),
    attacks.PORT_SCAN: (0.9, 1.0),
    attacks.BRUTE_FORCE: (0.9, 1.0),
    attacks.SYN_FLOOD: (0.9, 1.0),
    attacks.BEACON: (0.05, 0.4),
}


def training_capture() -> Capture:
    capture = Capture(seed=1, start=MORNING, seconds=840)
    add_ordinary(capture, 4000)
    attacks.add_port_scan(capture, 100, 16, source="10.20.2.9")
    attacks.add_brute_force(capture, 300, 12, source="198.51.100.23")
    attacks.add_syn_flood(capture, 600, 12)
    return capture


def replay_capture() -> Capture:
    capture = Capture(seed=2, start=MORNING + 3600, seconds=600)
    add_ordinary(capture, 2900)
    attacks.add_port_scan(capture, 12, 200, source="10.20.2.66")
    attacks.add_brute_force(capture, 170, 70, source="198.51.100.77")
    attacks.add_syn_flood(capture, 400, 300)
    attacks.add_beacon(capture)
    add_new_backup(capture)
    return capture


def measure(capture: Capture, work: Path) -> pl.DataFrame:
    """The meter's rows as it wrote them, labelled and in order of their start."""
    packets = work / "capture.pcap"
    capture.write(packets)
    # Named by content, so that kept output is never taken for that of changed traffic.
    kept = work / f"{hashlib.sha256(packets.read_bytes()).hexdigest()[:16]}.csv"
    output = kept if kept.exists() else run_meter(packets, work / "meter.csv")
    packets.unlink()
    rows = pl.read_csv(output, infer_schema=False)
    keys = rows.select("src_ip", "dst_ip", pl.col("src_port", "dst_port", "protocol").cast(int))
    # The meter exits with status 0 even when it has crashed.
    if sorted(keys.rows()) != sorted(capture.labels):
        sys.exit(f"The meter wrote {len(rows):,} flows, not the capture's {len(capture.labels):,}.")
    output.replace(kept)
    print(f"{len(capture.frames):,} packets made {len(rows):,} flows.")
    labels = [capture.labels[key] for key in keys.rows()]
    return rows.with_columns(label=pl.Series(labels)).sort("timestamp", maintain_order=True)


def run_meter(packets: Path, output: Path) -> Path:
    meter = shutil.which("cicflowmeter")
    if meter is None:
        sys.exit("cicflowmeter is not on PATH. See --help for how to install it.")
    # The meter writes local time.
    subprocess.run([meter, "-f", packets, "-c", output], env=os.environ | {"TZ": "UTC"}, check=True)
    if not output.stat().st_size:
        sys.exit("The meter wrote no flows. It needs tcpdump and scapy 2.5.0; see --help.")
    return output


def train(rows: pl.DataFrame, work: Path) -> None:
    rows.write_csv(work / "training.csv")
    command = Path(sys.executable).with_name("flowsieve")
    # Run from the folder, so that the bundle records no path of this machine.
    subprocess.run([command, "train", "training.csv", "--out", MODEL], cwd=work, check=True)


def check() -> list[str]:
    """Print what the model flags in the sample, and return what would spoil the demo."""
    model = Model(Bundle.load(MODEL))
    flows = Flows.concat(list(read_flows(FLOWS, model.schema, labels=True)))
    flagged = model.score(flows.values) >= model.calibration.threshold
    table = pl.DataFrame({"label": flows.labels, "flagged": flagged}).with_row_index("row", 1)
    faults = [
        f"{path.name} is larger than {MAX_FILE_BYTES:,} bytes."
        for path in MODEL.iterdir()
        if path.stat().st_size > MAX_FILE_BYTES
    ]
    print(f"{'Label':<16}{'Flows':>7}{'Flagged':>9}{'Share':>9}{'First alert':>13}")
    for label, (least, most) in FLAGGED.items():
        rows = table.filter(label=label)
        alerts = rows.filter("flagged")["row"]
        share = len(alerts) / len(rows)
        first = f"row {alerts[0]}" if len(alerts) else "none"
        print(f"{label:<16}{len(rows):>7}{len(alerts):>9}{share:>9.2%}{first:>13}")
        if not least <= share <= most:
            faults.append(f"{label}: {share:.2%} flagged, outside {least:.1%} to {most:.1%}.")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--work", type=Path, metavar="FOLDER", help="keep the meter's output here, and reuse it"
    )
    kept = parser.parse_args().work
    with tempfile.TemporaryDirectory() as temporary:
        work = kept or Path(temporary)
        work.mkdir(parents=True, exist_ok=True)
        sample = measure(replay_capture(), work)
        FLOWS.write_bytes(gzip.compress(sample.write_csv().encode(), mtime=0))
        train(measure(training_capture(), work), work)
    if faults := check():
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
