import { send } from "../api.js";
import { h } from "../dom.js";
import { NONE, ago, dateTime, duration, epoch, number } from "../format.js";
import { ask } from "./dialog.js";
import { badge, empty, panel } from "./panel.js";
import { table } from "./table.js";

// As in the FlowsieveSensorSilent alert.
const SILENT_SECONDS = 900;
const CLOCK_SECONDS = 10;
const DELAY = "How long after they ended its latest flows arrived";

const clockError = ({ clock_error }) =>
  `Clock ${duration(Math.abs(clock_error))} ${clock_error > 0 ? "ahead" : "behind"}`;

// Last-seen times stand still while the store is down, which is not the sensor's silence.
export const isSilent = (sensor, { time, store_problem }) =>
  !store_problem && time - epoch(sensor.last_seen) > SILENT_SECONDS;

// With no model at all, the whole console says that it is learning.
export const isUnscored = (sensor, { model }) => Boolean(model && sensor.unscored);

export function sensorsPanel(status, refresh) {
  const { sensors, time, store_problem } = status;
  const retire = ({ name }) =>
    ask(
      `Retire ${name}?`,
      h("p", "Its silence will stop raising an alert. It comes back by itself if it sends again."),
      "Retire",
      () => send("DELETE", `sensors/${encodeURIComponent(name)}`).then(refresh),
    );
  const columns = [
    [
      "Sensor and meter",
      (sensor) => [
        h("strong", sensor.name),
        sensor.site && ` at ${sensor.site}`,
        " ",
        isSilent(sensor, status) && badge("Silent", "warning"),
        Math.abs(sensor.clock_error) > CLOCK_SECONDS && badge(clockError(sensor), "warning"),
        " ",
        isUnscored(sensor, status) && badge("Unscored", "warning"),
        h("div.muted", sensor.meter_name),
        sensor.lacks.map((sentence) => h("div.caution", sentence)),
      ],
      "wide",
    ],
    ["Flows/s", (sensor) => (store_problem ? NONE : number(sensor.flows_per_second)), "numeric"],
    [
      "Delay",
      ({ delay }) => h("span", { title: DELAY }, delay == null ? NONE : duration(delay)),
      "numeric",
    ],
    [
      "Last seen",
      ({ last_seen }) => h("span", { title: `${dateTime(last_seen)} UTC` }, ago(last_seen, time)),
    ],
    ["", (sensor) => h("button.quiet", { onclick: () => retire(sensor) }, "Retire")],
  ];
  return panel(
    "Sensors",
    null,
    sensors.length
      ? table(columns, sensors, (sensor) => ({ key: sensor.name }))
      : empty(
          "No sensor has sent flows yet",
          "Start one with ",
          h("code", "flowsieve watch PATH --to URL"),
        ),
  );
}
