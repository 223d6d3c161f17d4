import { get } from "../api.js";
import { h } from "../dom.js";
import { NONE, bytes, count, number, percent, score, sum } from "../format.js";
import { link } from "../routes.js";
import { scoreChart } from "../widgets/charts.js";
import { demoGuide, loadGuide } from "../widgets/demo.js";
import { hostsPanel } from "../widgets/hosts.js";
import { incidentTable } from "../widgets/incidents.js";
import { learningPanel } from "../widgets/learning.js";
import { empty, figure, heading, loaded, panel } from "../widgets/panel.js";
import { sensorsPanel } from "../widgets/sensors.js";
import { sourcesPanel, withModels } from "../widgets/sources.js";
import { total, trafficPanel, windowChoices } from "../widgets/traffic.js";

const SHOWN = 8;

function figures(status) {
  const {
    flow_log: log,
    incidents: { open },
  } = status;
  const modelled = withModels(status);
  const scored = sum(status.score_counts);
  const inBanks = (name) => sum(modelled.map((one) => one.bank[name]));
  const [flows, flagged, rejected] = ["flows", "flagged", "rejected"].map((name) =>
    total(status, name),
  );
  const known = (text) => (status.store_problem ? NONE : text);
  const rate = sum(status.sensors.map((sensor) => sensor.flows_per_second));
  return h(
    "div.figures",
    figure(
      "Open, high severity",
      number(open.high),
      `${number(open.medium)} medium, ${number(open.low)} low`,
      open.high > 0 && "danger",
    ),
    figure(
      "Flows a second",
      known(number(rate)),
      known(`${number(flows)} in this period${rejected ? `, ${number(rejected)} rejected` : ""}`),
    ),
    modelled.length
      ? [
          figure(
            "Flagged",
            known(scored ? percent(flagged / scored) : NONE),
            known(`${count(flagged, "flow")} in this period`),
          ),
          status.sources.length > 1
            ? figure(
                "Sources with a model",
                `${modelled.length} of ${status.sources.length}`,
                "each has its own threshold",
              )
            : figure(
                "Threshold",
                score(modelled[0].threshold.value),
                `for ${percent(modelled[0].model.false_alert_rate)} false alerts`,
              ),
          figure(
            "Attack flows in the bank",
            number(inBanks("size")),
            `${count(inBanks("matchers"), "matcher")} from verdicts`,
          ),
        ]
      : log && [
          figure("Kept for training", number(log.sample_flows), "flows, spread over time"),
          figure("Hours covered", number(log.sample_hours), "aim for a week"),
          figure("Flow log", bytes(log.bytes), `of ${bytes(log.max_bytes)}`),
        ],
  );
}

function scoresPanel(status) {
  const { score_edges, score_counts, store_problem } = status;
  const thresholds = withModels(status).map((one) => one.threshold.value);
  return panel(
    "Score distribution",
    "Flows, log scale",
    sum(score_counts)
      ? h(
          "div.body",
          scoreChart(score_edges, score_counts, Math.min(...thresholds)),
          h(
            "p.muted.caption",
            "A score of 3 means that one benign flow in 1,000 scores as high.",
            thresholds.length > 1 && " All sources are shown, with the lowest of their thresholds.",
          ),
        )
      : store_problem
        ? empty("Scores are unknown", "They are kept in the store, which is down.")
        : empty("No scores in this period", "They appear as soon as a sensor sends flows."),
  );
}

export default function overview({ refresh }) {
  let isDemo = false;

  async function load() {
    const { incidents } = await get("incidents", { state: "open", limit: SHOWN });
    const { hosts } = await get("hosts", { limit: SHOWN });
    return { incidents, hosts, guide: isDemo ? await loadGuide() : null };
  }

  function view({ content, status, query }) {
    // The first load starts before the status says which model this is.
    const wasDemo = isDemo;
    isDemo = Boolean(status.model?.is_demo);
    if (isDemo !== wasDemo) content.refresh();
    const pressing = panel(
      "Most pressing incidents",
      h("a", { href: link("incidents") }, "All incidents"),
      loaded(content, ({ incidents }) =>
        incidents.length
          ? incidentTable(incidents, { brief: true, now: status.time })
          : empty(
              "No open incidents",
              status.model
                ? "Nothing needs attention."
                : "Scans, floods, beacons and more show here even with no model.",
            ),
      ),
    );
    return [
      heading("Overview", null, windowChoices(query)),
      isDemo && demoGuide(content.data?.guide, status.bank),
      figures(status),
      status.sources.length > 1 && sourcesPanel(status),
      h(
        "div.split",
        status.model
          ? [
              trafficPanel(status, query),
              scoresPanel(status),
              pressing,
              sensorsPanel(status, refresh),
            ]
          : [
              learningPanel(status),
              h("div.stack", trafficPanel(status, query), sensorsPanel(status, refresh)),
            ],
      ),
      !status.model && pressing,
      content.data?.hosts.length > 0 && hostsPanel(content.data.hosts),
    ];
  }

  return { title: "Overview", seconds: 3, load, view };
}
