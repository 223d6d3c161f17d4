"""Verdicts as training labels.

Only attack verdicts become labels. Benign verdicts are mostly given on false alerts, so as
trusted benign rows they would raise the threshold. The service goes on applying them as exceptions.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from flowsieve.errors import FlowsieveError
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows import Flows, Schema
from flowsieve.flows.labels import BENIGN, UNNAMED_ATTACK
from flowsieve.flows.meters import meter_of
from flowsieve.sources.formats.objects import ObjectReader

#: Attacks under rarer names than these are still learnt, with no name.
MAX_NAMES = 200
_SKIPPED_SHOWN = 5


class VerdictLabels:
    def __init__(self, verdicts: Iterable[Verdict]) -> None:
        # An exported file and the service may hold the same verdict.
        self._verdicts = list({verdict.id: verdict for verdict in verdicts}.values())
        self._attacks: list[Verdict] = []
        self._benign = self._elsewhere = 0
        self._skipped: list[str] = []

    def attacks(self, schema: Schema) -> Iterator[Flows]:
        """Each attack verdict's flows, labelled with its name."""
        reader = ObjectReader(schema)
        own = [verdict for verdict in self._verdicts if _may_be_for(verdict, schema)]
        self._attacks = [verdict for verdict in own if verdict.verdict == "attack"]
        self._benign, self._elsewhere = (
            len(own) - len(self._attacks),
            len(self._verdicts) - len(own),
        )
        common = Counter(verdict.name for verdict in self._attacks).most_common(MAX_NAMES)
        # Whatever the analyst called an attack, it must not be read as another kind of row.
        names = {name for name, _ in common if name.lower() not in ("", BENIGN)}
        for verdict in self._attacks:
            try:
                values = verdict.values(reader, schema)
            except FlowsieveError as error:
                self._skipped.append(f"Skipped verdict {verdict.id} ({verdict.name}). {error}")
                continue
            name = verdict.name if verdict.name in names else UNNAMED_ATTACK
            yield Flows(values, labels=pl.repeat(name, len(values), eager=True))

    def notes(self) -> Iterator[str]:
        """What became of the verdicts, once `attacks` has been read."""
        if self._attacks:
            used = len(self._attacks) - len(self._skipped)
            yield f"Attack verdicts learnt from: {used:,} of {len(self._attacks):,}."
        yield from self._skipped[:_SKIPPED_SHOWN]
        if len(self._skipped) > _SKIPPED_SHOWN:
            yield f"{len(self._skipped) - _SKIPPED_SHOWN:,} more could not be read either."
        if self._elsewhere:
            yield f"Verdicts on other sources' flows ({self._elsewhere:,}) are left out."
        if self._benign:
            yield (
                f"Benign verdicts ({self._benign:,}) are not trained on, because they are no fair "
                "sample of ordinary traffic. The service goes on applying them."
            )


def _may_be_for(verdict: Verdict, schema: Schema) -> bool:
    """False where its source rules that out, so that it need not be reported as unreadable."""
    if verdict.source is None or schema.is_cicflowmeter:
        return verdict.is_for(schema)
    return meter_of(verdict.source) == schema.meter
