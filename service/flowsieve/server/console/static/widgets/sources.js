// Each kind of record has a model, a threshold and a review queue of its own.

import { h } from "../dom.js";
import { NONE, number, score } from "../format.js";
import { link } from "../routes.js";
import { badge, choices, panel } from "./panel.js";
import { table } from "./table.js";

export const withModels = ({ sources }) => sources.filter((one) => one.model);

/** The one that the address names, or else the one whose model was installed last. */
export function chosenSource(status, query) {
  const named = (name) => status.sources.find((one) => one.source === name);
  return named(query.source) ?? named(status.model?.source) ?? status.sources[0];
}

/** Links to a page for each source. With one source there is nothing to choose. */
export function sourceChoices(page, { sources }, current) {
  return (
    sources.length > 1 &&
    h(
      "div.toolbar",
      choices(
        "Source",
        sources.map(({ source, model }) => [
          [source, !model && h("span.muted", "(no model)")],
          link(page, { source }),
          source === current,
        ]),
      ),
    )
  );
}

export function sourcesPanel({ sources }) {
  const modelLink = ({ source, model }) =>
    h(
      "a",
      { href: link("model", { source }) },
      model ? h("span.address", model.id) : badge("No model", "warning"),
    );
  const columns = [
    ["Source", (one) => [h("strong", one.source), h("div.muted", one.name)], "wide"],
    ["Model", modelLink],
    ["Threshold", (one) => score(one.threshold?.value), "numeric"],
    ["In the bank", (one) => (one.bank ? number(one.bank.size) : NONE), "numeric optional"],
    ["Kept for training", (one) => number(one.sample_flows), "numeric optional"],
    ["", ({ source, model }) => model && h("a", { href: link("review", { source }) }, "Review")],
  ];
  return panel(
    "Sources",
    "Each is scored only by its own model",
    table(columns, sources, (one) => ({ key: one.source })),
  );
}
