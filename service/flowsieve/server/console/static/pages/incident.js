import { get, send } from "../api.js";
import { h } from "../dom.js";
import { capitalised, clock, count, dateTime, duration, epoch, number, score } from "../format.js";
import { driversTable, scoreFacts } from "../widgets/explanation.js";
import { flowColumns, hostLink, measurements, scoreCell } from "../widgets/flows.js";
import { kindName, severityBadge } from "../widgets/incidents.js";
import { badge, bar, empty, figure, heading, loaded, panel } from "../widgets/panel.js";
import { askToSuppress } from "../widgets/suppressions.js";
import { table } from "../widgets/table.js";
import { givenVerdict, previewBoth, undoVerdict, verdictForm } from "../widgets/verdict.js";
import { queueLink } from "./queue.js";

const MOVES = {
  open: [
    ["Acknowledge", "acknowledged"],
    ["Close", "closed"],
  ],
  acknowledged: [
    ["Reopen", "open"],
    ["Close", "closed"],
  ],
  closed: [["Reopen", "open"]],
};
const PARTIES_SHOWN = 5;

const identity = (sampled) => JSON.stringify(sampled.flow);
// The flows go with the id, so that a verdict is on the very sample that was shown and previewed.
const subjectOf = ({ id, sample }) => ({ incident: id, flows: sample.map((one) => one.flow) });

function figures({ flows, related, top_score, threshold, first_seen, last_seen }) {
  const time = (label, value) => figure(label, clock(value), `${dateTime(value).slice(0, 10)} UTC`);
  return h(
    "div.figures",
    figure(
      "Flagged flows",
      number(flows),
      `over ${duration(epoch(last_seen) - epoch(first_seen))}`,
    ),
    figure("Related flows", number(related), "not flagged, but in a finding"),
    figure(
      "Top score",
      score(top_score),
      threshold == null ? "not scored" : `threshold then ${score(threshold)}`,
    ),
    time("First seen", first_seen),
    time("Last seen", last_seen),
  );
}

function findingsPanel({ findings, name }) {
  const lines = Object.values(findings).map((finding) => finding.text);
  if (name) lines.unshift(`Its flows match the confirmed attack “${name}”.`);
  return (
    lines.length > 0 &&
    panel(
      "Findings",
      null,
      h(
        "ul.notes",
        lines.map((line) => h("li", line)),
      ),
    )
  );
}

function partiesPanel(incident) {
  const { site, first_seen, last_seen } = incident;
  const host = (address) => hostLink(address, site, first_seen, last_seen);
  const list = (noun, { top, distinct }, show) => {
    const commonest = Object.entries(top)
      .sort((a, b) => b[1] - a[1])
      .slice(0, PARTIES_SHOWN);
    return h(
      "div.parties",
      h("h3.label", noun, distinct > commonest.length && `, of at least ${number(distinct)}`),
      distinct === 0 && h("p.muted", "Not in the flows"),
      commonest.map(([party, flows]) =>
        h(
          "div",
          { key: party },
          show(party),
          bar(flows / (incident.flows + incident.related), "accent"),
          h("span.numeric", number(flows)),
        ),
      ),
    );
  };
  return panel(
    "Who and what",
    "A host links to its other flows",
    list("Top sources", incident.sources, host),
    list("Top targets", incident.targets, host),
    list("Top ports", incident.ports, (port) => h("span.address", port)),
  );
}

function whyPanel(sampled, isTop) {
  return panel(
    "Why it scored",
    isTop ? "The top-scoring flow" : "The selected flow",
    sampled.explanation
      ? [driversTable(sampled.explanation), scoreFacts(sampled.explanation, sampled)]
      : empty("No explanation", "No model is running that can read this flow."),
    h("details", h("summary", "Everything the meter measured"), measurements(sampled.flow)),
  );
}

export default function incident({ id, act, draw, refresh }) {
  const path = `incidents/${encodeURIComponent(id)}`;
  let selected, previews, previewed;

  // Previews are costly, so they are made again only when the sample changes.
  async function preview(subject) {
    const key = JSON.stringify(subject);
    if (key === previewed) return;
    previewed = key;
    const outcome = await previewBoth(subject);
    if (key !== previewed) return;
    previews = outcome;
    if (outcome.attack instanceof Error) previewed = null;
    draw();
  }

  async function load() {
    const found = await get(path);
    if (found.verdicts.length) previews = previewed = null;
    else if (found.sample.length) preview(subjectOf(found));
    return found;
  }

  function verdictPanel(found) {
    const give = (request, event) =>
      act(() => send("POST", "verdicts", request).then(() => "Verdict stored."), event);
    const undo = (verdict) => (event) =>
      act(() => undoVerdict(verdict).then(() => "Verdict undone."), event);
    return panel(
      "Verdict",
      !found.verdicts.length && `On ${count(found.sample.length, "sampled flow")}`,
      found.verdicts.length
        ? found.verdicts.map((verdict) => givenVerdict(verdict, undo(verdict)))
        : verdictForm(subjectOf(found), previews, give, found.name),
    );
  }

  function samplePanel({ sample }, shown) {
    const select = (sampled) => () => {
      selected = identity(sampled);
      draw();
      document.querySelector("[aria-label='Why it scored']").scrollIntoView({ block: "nearest" });
    };
    return panel(
      "Sampled flows",
      "The top-scoring flow, then a random sample",
      table(
        [
          ...flowColumns(sample, (sampled) => sampled.flow),
          [
            "Score",
            (one) => scoreCell(one.score, one.score != null && one.score >= one.threshold),
            "numeric",
          ],
          [
            "",
            (one) =>
              h(
                "button.quiet",
                { onclick: select(one), "data-row": true, "aria-pressed": String(one === shown) },
                "Explain",
              ),
            "numeric",
          ],
        ],
        sample,
        (one) => ({ key: identity(one), class: one === shown && "selected" }),
      ),
    );
  }

  function details(found, now) {
    const shown = found.sample.find((one) => identity(one) === selected) ?? found.sample[0];
    const move = ([text, state]) =>
      h(
        "button",
        {
          onclick: (event) =>
            act(
              () => send("PATCH", path, { state }).then(() => `The incident is ${state}.`),
              event,
            ),
        },
        text,
      );
    return [
      heading(
        found.title,
        [
          severityBadge(found),
          " ",
          badge(capitalised(found.state)),
          " ",
          badge(kindName(found)),
          " ",
          found.technique && [badge(`ATT&CK ${found.technique}`), " "],
          found.site && [badge(["Site ", h("bdi", found.site)]), " "],
          h("span.address", found.id),
        ],
        h("button", { onclick: () => askToSuppress(found, now, refresh) }, "Suppress this"),
        MOVES[found.state].map(move),
      ),
      figures(found),
      h(
        "div.split.sidebar",
        h("div.stack", findingsPanel(found), shown && whyPanel(shown, shown === found.sample[0])),
        h("div.stack", shown && verdictPanel(found), partiesPanel(found)),
      ),
      shown && samplePanel(found, shown),
    ];
  }

  const view = ({ content, status }) => [
    h("a.back", { href: queueLink() }, "← Incidents"),
    loaded(content, (found) => details(found, status.time)),
  ];
  return { title: "Incident", seconds: 5, load, view };
}
