import { get, send, url } from "../api.js";
import { h } from "../dom.js";
import { count, dateTime, number, roughPercent } from "../format.js";
import { incidentLink, link } from "../routes.js";
import { ask } from "../widgets/dialog.js";
import { badge, empty, heading, loaded, panel } from "../widgets/panel.js";
import { withModels } from "../widgets/sources.js";
import { suppressionsPanel } from "../widgets/suppressions.js";
import { offsetOf, pager, table } from "../widgets/table.js";
import { undoVerdict, verdictBadge } from "../widgets/verdict.js";

const PAGE = 25;

async function load() {
  const [verdicts, suppressions] = await Promise.all([get("verdicts"), get("suppressions")]);
  return { ...verdicts, ...suppressions };
}

function trainingAttacksPanel(model, several) {
  const attacks = Object.entries(model?.seed_attacks ?? {});
  return panel(
    several ? `Training attacks of ${model.source}` : "Training attacks",
    "Labelled flows that the model was trained on",
    attacks.length
      ? h(
          "div.body.controls",
          attacks.map(([name, flows]) =>
            badge([h("bdi", name), " ", h("strong", number(flows))], "large"),
          ),
        )
      : empty(
          "No training attacks",
          model ? "This model was trained with no labelled attack." : "There is no model yet.",
        ),
  );
}

export default function bank({ act, refresh }) {
  function importFile({ target }) {
    const [file] = target.files;
    // Emptied, so that choosing the same file again is a change too.
    target.value = "";
    if (file)
      act(async () => {
        const { imported, skipped } = await send("POST", "verdicts/import", file);
        return `Imported ${count(imported, "verdict")}; ${number(skipped)} already here.`;
      });
  }

  const undo = (verdict) =>
    ask(
      `Undo “${verdict.name}”?`,
      h(
        "p",
        "Scores become what they would be had it never been given, and its flows are forgotten.",
      ),
      "Undo verdict",
      () => undoVerdict(verdict).then(refresh),
    );

  const columns = (several) => [
    ["Verdict", verdictBadge],
    several && ["Source", (verdict) => verdict.source ?? "Any"],
    [
      "Name and effect",
      ({ name, incident, effect, flows }) => [
        incident
          ? h("a.title", { href: incidentLink(incident), "data-row": true }, name)
          : h("strong", name),
        h("div", { class: effect.effective < flows ? "caution" : "muted" }, effect.note),
      ],
      "wide",
    ],
    [
      "Flows in effect",
      ({ effect, flows }) => `${number(effect.effective)} of ${number(flows)}`,
      "numeric optional",
    ],
    ["Ordinary traffic", ({ effect }) => roughPercent(effect.ordinary_share), "numeric optional"],
    [
      "Author",
      (verdict) => h("span.clipped", { title: verdict.author }, verdict.author),
      "optional",
    ],
    ["Given, UTC", (verdict) => dateTime(verdict.created_at), "time optional"],
    ["", (verdict) => h("button.quiet", { onclick: () => undo(verdict) }, "Undo")],
  ];

  function view({ content, status, query }) {
    const offset = offsetOf(query);
    const several = status.sources.length > 1;
    const exchange = [
      h("input", { type: "file", accept: ".json", hidden: true, onchange: importFile }),
      h("button", { onclick: (event) => event.currentTarget.previousSibling.click() }, "Import"),
      h("a.button", { href: url("verdicts/export"), download: true }, "Export"),
    ];
    return [
      heading("Bank", "What analysts have taught the detector. Verdicts outlive the model."),
      panel(
        "Verdicts",
        exchange,
        loaded(content, ({ verdicts }) =>
          verdicts.length
            ? [
                table(columns(several), verdicts.slice(offset, offset + PAGE)),
                (offset > 0 || verdicts.length > PAGE) &&
                  pager(offset, PAGE, verdicts.length, (to) => link("bank", { offset: to })),
              ]
            : empty(
                "No verdicts yet",
                "Give one on an ",
                h("a", { href: link("incidents") }, "incident"),
                " or in ",
                h("a", { href: link("review") }, "Review"),
                ". It takes effect at once, with no retraining.",
              ),
        ),
      ),
      suppressionsPanel(content, status.time, refresh),
      status.model
        ? withModels(status).map(({ model }) => trainingAttacksPanel(model, several))
        : trainingAttacksPanel(null),
    ];
  }

  return { title: "Bank", seconds: 10, load, view };
}
