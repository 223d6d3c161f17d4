import { h } from "../dom.js";
import { number } from "../format.js";
import { link } from "../routes.js";
import { kindName, toneOf } from "./incidents.js";
import { badge, panel } from "./panel.js";
import { table } from "./table.js";

export function hostsPanel(hosts) {
  const who = ({ address, name, site }) => [
    h("a", { href: link("incidents", { q: address }) }, address),
    h("div.muted", [name, site && `at site ${site}`].filter(Boolean).join(" ")),
  ];
  const evidence = ({ kinds }) =>
    Object.entries(kinds).map(([kind, severity]) => [
      badge(`${kindName({ kind })}: ${severity}`, toneOf(severity)),
      " ",
    ]);
  return panel(
    "Hosts to look at first",
    "By all their evidence",
    table(
      [
        ["Host", who],
        ["Evidence", evidence, "wide"],
        ["Incidents", (host) => number(host.total), "numeric optional"],
        ["Score", (host) => number(host.score), "numeric"],
      ],
      hosts,
      (host) => ({ key: `${host.site} ${host.address}` }),
    ),
  );
}
