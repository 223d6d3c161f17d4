import { get, queryString, send, url } from "../api.js";
import { h } from "../dom.js";
import { ago, count, duration, number, percent, score } from "../format.js";
import { ask } from "../widgets/dialog.js";
import { learningPanel } from "../widgets/learning.js";
import { badge, bar, empty, facts, heading, loaded, panel } from "../widgets/panel.js";
import { chosenSource, sourceChoices } from "../widgets/sources.js";
import { table } from "../widgets/table.js";

const optional = (value, format) => (value == null ? null : format(value));

function trainingPanel({ meter_name, features, device, summary }) {
  return panel(
    "Training",
    null,
    facts([
      ["Meter", meter_name],
      ["Features", number(features)],
      ["Preset", summary.preset],
      ["Unlabelled flows", optional(summary.unlabelled_rows, number)],
      ["Trusted benign flows", optional(summary.benign_rows, number)],
      ["Labelled attacks", optional(summary.attack_rows, number)],
      ["Time covered", optional(summary.days, (days) => duration(days * 86400))],
      ["Runs on", device.toUpperCase()],
    ]),
  );
}

function calibrationPanel({ false_alert_rate, calibration_verified, summary }) {
  return panel(
    "Calibration",
    calibration_verified ? badge("Verified", "good") : badge("Unverified", "warning"),
    facts([
      ["False-alert rate asked for", percent(false_alert_rate)],
      ["Held-out flows", optional(summary.calibration_rows, number)],
      [
        "Taken from",
        optional(summary.calibrated_on_trusted, (trusted) =>
          trusted ? "Trusted benign flows" : "Unlabelled flows",
        ),
      ],
      ["Estimated hidden attacks", optional(summary.hidden_share, percent)],
    ]),
  );
}

function thresholdPanel({ value, anchor, cap, at_cap, storm }) {
  const state = storm
    ? badge("Held during a storm", "warning")
    : at_cap
      ? badge("Cannot rise further", "warning")
      : badge(value > anchor ? "Following the traffic" : "As calibrated", "good");
  return panel(
    "Threshold",
    state,
    facts([
      ["Now", score(value)],
      ["Calibrated", score(anchor)],
      ["Highest it may go", score(cap)],
    ]),
  );
}

function driftPanel(drift) {
  return panel(
    "Drift",
    "Live traffic against the training data",
    drift.length
      ? table(
          [
            ["Feature", (one) => h("span", { title: one.feature }, one.title), "wide"],
            [
              "Share of flows that moved",
              ({ distance }) => h("span.share", bar(distance, "warning"), percent(distance)),
              "numeric",
            ],
          ],
          drift,
          (one) => ({ key: one.feature }),
        )
      : empty("No drift seen", "Features are compared once a few thousand flows have been scored."),
  );
}

function replicasPanel(content, time, { source, model }) {
  const runs = (replica) => replica.models[source];
  return panel(
    "Replicas",
    content.data && count(content.data.replicas.length, "replica"),
    loaded(content, ({ replicas }) =>
      table(
        [
          ["Name", (replica) => replica.name, "wide"],
          [
            "Model",
            (replica) => [
              h("span.address", runs(replica) ?? "None"),
              " ",
              runs(replica) !== model?.id && badge("Differs", "warning"),
            ],
          ],
          ["Last seen", (replica) => ago(replica.seen, time)],
        ],
        replicas.toSorted((a, b) => a.name.localeCompare(b.name)),
        (replica) => ({ key: replica.name }),
      ),
    ),
  );
}

export default function modelPage({ refresh }) {
  const rollBack = ({ previous, source }) =>
    ask(
      "Roll back the model?",
      h(
        "p",
        `Every replica goes back to ${previous} for ${source}. Verdicts carry over, and rolling back again returns to this one.`,
      ),
      "Roll back",
      () => send("POST", `model/rollback${queryString({ source })}`).then(refresh),
    );

  function view({ content, status, query }) {
    const chosen = chosenSource(status, query) ?? {};
    const { source, model } = chosen;
    const tabs = sourceChoices("model", status, source);
    const replicas = replicasPanel(content, status.time, chosen);
    if (!model) return [heading("Model"), tabs, learningPanel(status, tabs && chosen), replicas];
    return [
      heading(
        "Model",
        [
          h("span.address", model.id),
          model.is_demo && ", the demo model, trained on simulated traffic",
        ],
        h(
          "a.button",
          { href: url("model/bundle", { source }), download: `${model.id}.zip` },
          "Download",
        ),
        h(
          "button",
          {
            onclick: () => rollBack(model),
            disabled: !model.previous,
            title: model.previous ? `Go back to ${model.previous}` : "There is no earlier model",
          },
          "Roll back",
        ),
      ),
      tabs,
      h(
        "div.split",
        h(
          "div.stack",
          panel(
            "What to expect",
            "Notes from training",
            h(
              "ul.notes",
              model.notes.map((note) => h("li", note)),
            ),
          ),
          driftPanel(chosen.drift),
          replicas,
        ),
        h(
          "div.stack",
          thresholdPanel(chosen.threshold),
          calibrationPanel(model),
          trainingPanel(model),
        ),
      ),
    ];
  }

  return { title: "Model", seconds: 5, load: () => get("model"), view };
}
