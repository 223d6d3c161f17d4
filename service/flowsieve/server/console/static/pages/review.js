import { get, send } from "../api.js";
import { h } from "../dom.js";
import { number, quantity, score } from "../format.js";
import { noticeBanner } from "../widgets/banners.js";
import { driversTable } from "../widgets/explanation.js";
import { flowColumns } from "../widgets/flows.js";
import { empty, heading, pending } from "../widgets/panel.js";
import { chosenSource, sourceChoices } from "../widgets/sources.js";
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
  // Each source's queue is kept until its next is asked for, so that rows do not move.
  const queues = new Map();
  const given = new Map();
  const previews = new Map();
  let opened;

  async function load(query) {
    // With none named, the service picks one, and that choice stands too.
    const asked = query.source;
    if (!queues.has(asked)) {
      const queue = await get("review", { source: asked });
      if (!queues.has(queue.source)) queues.set(queue.source, queue);
      queues.set(asked, queues.get(queue.source));
    }
    return { ...queues.get(asked), asked };
  }

  function nextQueue(content) {
    const { source, items = [] } = content.data ?? {};
    for (const [asked, queue] of queues) if (queue.source === source) queues.delete(asked);
    for (const { id } of items) [given, previews].forEach((known) => known.delete(id));
    content.data = content.error = opened = null;
    draw();
    refresh();
  }

  async function toggle({ id, flows }, source) {
    opened = opened === id ? null : id;
    draw();
    if (opened) previews.set(id, await previewBoth({ flows, source }));
    draw();
  }

  function row(item, source) {
    const { id, flows } = item;
    const [verdict, open] = [given.get(id), opened === id];
    const give = (request, event) =>
      act(async () => void given.set(id, await send("POST", "verdicts", request)), event);
    const undo = (event) =>
      act(() => undoVerdict(verdict).then(() => void given.delete(id)), event);
    const answer = (text, kind) =>
      h("button", { onclick: (event) => give({ verdict: kind, flows, source }, event) }, text);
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
            { onclick: () => toggle(item, source), "aria-expanded": String(open), "data-row": true },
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
            verdict
              ? givenVerdict(verdict, undo)
              : verdictForm({ flows, source }, previews.get(id), give),
          ),
          table(flowColumns(flows), flows, () => ({})),
        ),
    );
  }

  function list({ items, source }) {
    const answered = items.filter(({ id }) => given.has(id)).length;
    if (!items.length)
      return empty(
        "Nothing to review",
        "The flow log holds nothing unusual that the bank does not already know.",
      );
    return [
      h(
        "header",
        h("h2", "Unusual groups"),
        h("span.muted", `${number(answered)} of ${number(items.length)} answered`),
      ),
      items.map((item) => row(item, source)),
    ];
  }

  function view({ content, status, query }) {
    // One source's queue is never shown under another's name.
    const shown = content.data?.asked === query.source ? content.data : null;
    return [
      heading(
        "Review",
        "The logged flows that the model would learn most from. Open one to name it and preview its effect.",
        h("button", { onclick: () => nextQueue(content) }, "Next queue"),
      ),
      sourceChoices("review", status, shown?.source ?? chosenSource(status, query)?.source),
      !status.notices.includes(shown?.notice) && noticeBanner(shown?.notice),
      h("section.panel", shown ? list(shown) : pending(content)),
    ];
  }

  return { title: "Review", load, view };
}
