import { get, send } from "../api.js";
import { h } from "../dom.js";
import { number, quantity, score } from "../format.js";
import { driversTable } from "../widgets/explanation.js";
import { flowColumns } from "../widgets/flows.js";
import { empty, heading, loaded } from "../widgets/panel.js";
import { table } from "../widgets/table.js";
import {
  givenVerdict,
  previewBoth,
  undoVerdict,
  verdictBadge,
  verdictForm,
} from "../widgets/verdict.js";

const DRIVERS_IN_BRIEF = 2;

function inBrief({ reason, explanation }) {
  const drivers = explanation.features
    .slice(0, DRIVERS_IN_BRIEF)
    .map(
      ({ title, value, typical, unit }) =>
        `${title}: ${quantity(value, unit)} (typically ${quantity(typical, unit)})`,
    );
  return `${reason} ${drivers.join(" · ")}`;
}

export default function review({ act, draw, refresh }) {
  // The queue is kept until the next is asked for, so that rows do not move between clicks.
  let queue, opened;
  const given = new Map();
  const previews = new Map();

  const load = async () => (queue ??= await get("review"));

  function nextQueue(content) {
    queue = content.data = content.error = opened = null;
    given.clear();
    previews.clear();
    draw();
    refresh();
  }

  async function toggle({ id, flows }) {
    opened = opened === id ? null : id;
    draw();
    if (opened) previews.set(id, await previewBoth({ flows }));
    draw();
  }

  function row(item) {
    const { id, flows } = item;
    const [verdict, open] = [given.get(id), opened === id];
    const give = (request, event) =>
      act(async () => void given.set(id, await send("POST", "verdicts", request)), event);
    const undo = (event) =>
      act(() => undoVerdict(verdict).then(() => void given.delete(id)), event);
    const answer = (text, kind) =>
      h("button", { onclick: (event) => give({ verdict: kind, flows }, event) }, text);
    return h(
      "article.item",
      { key: id },
      h(
        "header",
        h("span.numeric", { title: "Score" }, score(item.score)),
        h(
          "div",
          h(
            "button.opener",
            { onclick: () => toggle(item), "aria-expanded": String(open), "data-row": true },
            item.title,
          ),
          h("p.muted", verdict ? verdict.effect.note : inBrief(item)),
        ),
        h(
          "div.controls",
          !open &&
            (verdict
              ? [verdictBadge(verdict), h("button", { key: "undo", onclick: undo }, "Undo")]
              : [answer("Attack", "attack"), answer("Benign", "benign")]),
        ),
      ),
      open &&
        h(
          "div.inside",
          h(
            "div.split.sidebar",
            driversTable(item.explanation),
            verdict ? givenVerdict(verdict, undo) : verdictForm({ flows }, previews.get(id), give),
          ),
          table(flowColumns(flows), flows, () => ({})),
        ),
    );
  }

  function list({ items }) {
    if (!items.length)
      return empty(
        "Nothing to review",
        "The flow log holds nothing unusual that the bank does not already know.",
      );
    return [
      h(
        "header",
        h("h2", "Unusual groups"),
        h("span.muted", `${number(given.size)} of ${number(items.length)} answered`),
      ),
      items.map(row),
    ];
  }

  const view = ({ content }) => [
    heading(
      "Review",
      "The logged flows that the model would learn most from. Open one to name it and preview its effect.",
      h("button", { onclick: () => nextQueue(content) }, "Next queue"),
    ),
    h("section.panel", loaded(content, list)),
  ];
  return { title: "Review", load, view };
}
