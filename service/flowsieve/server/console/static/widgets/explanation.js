// Why one flow scored as it did.

import { h } from "../dom.js";
import { quantity, score } from "../format.js";
import { bar, facts } from "./panel.js";
import { table } from "./table.js";

const MEMBERS = {
  model: "Score before verdicts",
  triplet: "Triplet scorer",
  eanet: "EA-NET",
  trees: "Trees",
  novelty: "Novelty",
  nearest: "Distance from normal traffic",
};

export function driversTable({ features }) {
  if (!features.length) return h("p.body.muted", "No single measurement raises this flow's score.");
  const most = Math.max(...features.map((driver) => driver.contribution));
  const measured = (name) => (driver) => quantity(driver[name], driver.unit);
  return table(
    [
      ["Measurement", (driver) => h("span", { title: driver.feature }, driver.title), "wrapping"],
      ["This flow", (driver) => h("strong", measured("value")(driver)), "numeric"],
      ["Typical", measured("typical"), "numeric"],
      ["Nearest normal", measured("nearest_normal"), "numeric optional"],
      [
        "Adds to score",
        ({ contribution }) =>
          h("span.share", bar(contribution / most, "danger"), `+${score(contribution)}`),
        "numeric optional",
      ],
    ],
    features,
    (driver) => ({ key: driver.feature }),
  );
}

/** `then` holds the score and threshold from when the flow arrived. */
export function scoreFacts(explanation, then) {
  const { nearest_attack: nearest, members, match } = explanation;
  return h(
    "div.columns",
    h(
      "div",
      h("h3.label", "This flow"),
      facts([
        ["Score at the time", score(then.score)],
        ["Threshold at the time", score(then.threshold)],
        ["Score now", score(explanation.score)],
        [
          "Nearest known attack",
          nearest ? `${nearest.name}, distance ${score(nearest.distance)}` : "None yet",
        ],
        ["Matches verdict", match ?? "None"],
      ]),
    ),
    h(
      "div",
      h("h3.label", "Members, each on its own scale"),
      facts(
        Object.entries(members).map(([name, value]) => [
          MEMBERS[name] ?? name,
          value == null ? null : score(value),
        ]),
      ),
    ),
  );
}
