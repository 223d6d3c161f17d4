// Recent traffic, from the steps in the service's status.

import { h } from "../dom.js";
import { sum } from "../format.js";
import { link } from "../routes.js";
import { rateChart } from "./charts.js";
import { choices, empty, panel } from "./panel.js";

const POINTS = 120;
const TICKS = 5;
// The newest flows take this long to be counted, and a step that is half counted reads as a dip.
const LAG_SECONDS = 2;

export const windowSeconds = (query) => (query.window === "hour" ? 3600 : 600);
export const total = (status, name) => sum(status.steps.map((step) => step[name]));

export function windowChoices(query) {
  const hour = query.window === "hour";
  return choices("Period", [
    ["10 minutes", link(""), !hour],
    ["1 hour", link("", { window: "hour" }), hour],
  ]);
}

function rates(status, name, seconds) {
  const size = Math.max(seconds / POINTS, status.step_seconds);
  const start = Math.floor((status.time - LAG_SECONDS) / size) * size - seconds;
  const points = Array.from({ length: seconds / size }, (_, n) => ({
    time: start + n * size,
    value: 0,
  }));
  for (const step of status.steps) {
    const point = points[Math.floor((step.time - start) / size)];
    if (point) point.value += step[name] / size;
  }
  // The first point may begin before the steps that were asked for.
  return points.slice(1);
}

export function trafficPanel(status, query) {
  const seconds = windowSeconds(query);
  const series = (title, name, tone) => [
    h("h3.dot", { class: tone }, title),
    rateChart(title, tone, rates(status, name, seconds), seconds / TICKS),
  ];
  return panel(
    "Traffic",
    "By time of arrival, UTC",
    status.store_problem
      ? empty("Rates are unknown", "They are kept in the store, which is down.")
      : h(
          "div.body",
          series("Flows a second", "flows", "accent"),
          status.model && series("Flagged flows a second", "flagged", "danger"),
        ),
  );
}
