// The demo's guide: it points at the attack that the model was not trained on.

import { get } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { incidentLink } from "../routes.js";

export async function loadGuide() {
  const { name, source } = await get("console/untaught");
  const { incidents } = await get("incidents", { q: source, limit: 20 });
  const own = incidents.filter((incident) => incident.src_ip === source);
  return {
    name,
    source,
    missed: own.find((one) => !one.name),
    caught: own.find((one) => one.name),
  };
}

export function demoGuide(guide, bank) {
  const attack = guide && `the ${guide.name.toLowerCase()} that ${guide.source} sends`;
  const caught = bank.matchers > 0 && guide?.caught;
  const incident = caught || guide?.missed;
  return h(
    "div.guide",
    h(
      "p",
      h("strong", "This traffic is simulated, "),
      "and the demo model is of no use on a real network. ",
      guide &&
        (caught
          ? `Since your verdict it has caught ${count(caught.flows, "flow")} of ${attack}, with no retraining.`
          : `It was never trained on ${attack}, and misses most of it. Confirm that incident, and the rest is caught.`),
    ),
    incident &&
      h(
        "a.button.primary",
        { href: incidentLink(incident.id) },
        `Open the ${guide.name.toLowerCase()}`,
      ),
  );
}
