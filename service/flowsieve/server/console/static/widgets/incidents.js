import { h } from "../dom.js";
import { NONE, ago, capitalised, dateTime, number, score } from "../format.js";
import { incidentLink } from "../routes.js";
import { badge } from "./panel.js";
import { table } from "./table.js";

const TONES = { high: "danger", medium: "warning", low: "" };

export const toneOf = (severity) => TONES[severity];

export const severityBadge = ({ severity }) => badge(capitalised(severity), toneOf(severity));

export const kindName = ({ kind }) => capitalised(kind.replaceAll("_", " "));

/** The brief form has fewer columns, and gives times relative to `now`. */
export function incidentTable(incidents, { brief = false, now } = {}) {
  const summary = (incident) => [
    h("a.title", { href: incidentLink(incident.id), "data-row": true }, incident.title),
    h(
      "div.muted",
      Object.values(incident.findings)[0]?.text ?? (incident.name && "Matches a confirmed attack."),
    ),
  ];
  const hasSites = incidents.some((incident) => incident.site);
  return table(
    [
      ["Severity", severityBadge],
      ["Kind", kindName, "optional"],
      ["Incident", summary, "wide"],
      !brief && hasSites && ["Site", (incident) => incident.site || NONE, "optional"],
      !brief && ["State", (incident) => capitalised(incident.state), "optional"],
      brief
        ? ["Flows", (incident) => number(incident.flows + incident.related), "numeric"]
        : ["Flagged", (incident) => number(incident.flows), "numeric"],
      !brief && ["Related", (incident) => number(incident.related), "numeric optional"],
      !brief && ["Top score", (incident) => score(incident.top_score), "numeric optional"],
      brief
        ? ["Last seen", (incident) => ago(incident.last_seen, now), "time optional"]
        : ["Last seen, UTC", (incident) => dateTime(incident.last_seen), "time optional"],
    ],
    incidents,
  );
}
