// What to do next while there is no model.

import { BASE } from "../api.js";
import { h } from "../dom.js";
import { count, number } from "../format.js";
import { link } from "../routes.js";
import { bar, panel } from "./panel.js";

const WEEK_HOURS = 168;

function step(title, done, ...body) {
  return h("li", { class: done && "done" }, h("h3", title), body);
}

function gathered(log) {
  if (!log) {
    return h(
      "p.problem",
      "The flow log is off, so nothing is gathered. Restart with --flow-log-mb above 0.",
    );
  }
  // Hours are counted over all sources together.
  if (log.sample_hours == null) {
    return h("p", `${count(log.sample_flows, "flow")} kept for training so far.`);
  }
  return [
    h(
      "p",
      `${count(log.sample_flows, "flow")} kept for training, from ${number(log.sample_hours)} of the `,
      `${WEEK_HOURS} hours in a week. You can train sooner, but expect more false alerts.`,
    ),
    bar(log.sample_hours / WEEK_HOURS, "accent"),
  ];
}

/** `only` is one source of several, for the steps to be about it alone. */
export function learningPanel({ sensors, flow_log }, only) {
  const address = BASE.href.replace(/\/$/, "");
  const meters = only ? [only.name] : [...new Set(sensors.map((sensor) => sensor.meter_name))];
  const log = flow_log && only ? { sample_flows: only.sample_flows } : flow_log;
  const which = only ? ` --source ${only.source}` : "";
  const folder = only ? `model-${only.source}` : "model";
  const command = (text) => h("pre.command", { tabindex: 0 }, `flowsieve ${text}`);
  return panel(
    "Learning mode",
    `There is no model${only ? ` for ${only.source}` : ""} yet, so flows are kept but not scored`,
    h(
      "ol.steps",
      step(
        "Send flows",
        meters.length > 0,
        h(
          "p",
          meters.length ? `Receiving from: ${meters.join("; ")}.` : "Nothing has arrived yet.",
          " PATH is the file or folder that your meter writes.",
        ),
        meters.length > 1 && h("p", "The commands below give each source a model of its own."),
        command(`watch PATH --to ${address}`),
      ),
      step("Gather a week of traffic", log?.sample_hours >= WEEK_HOURS, gathered(log)),
      step("Train a model on it", false, command(`train --from ${address}${which} --out ${folder}`)),
      step(
        "Put it in service",
        false,
        command(`install ${folder} --to ${address}`),
        h(
          "p",
          "Then give it its first labels in ",
          h("a", { href: link("review", { source: only?.source }) }, "Review"),
          ".",
        ),
      ),
    ),
    h(
      "footer.muted",
      "With tokens on, watch needs FLOWSIEVE_SENSOR_TOKEN set, and the others FLOWSIEVE_ANALYST_TOKEN.",
    ),
  );
}
