// Giving a verdict, with its effect shown first, and undoing it.

import { send } from "../api.js";
import { h, submitted } from "../dom.js";
import { count, dateTime, number, roughPercent } from "../format.js";
import { link } from "../routes.js";
import { badge } from "./panel.js";

export const verdictBadge = ({ verdict }) =>
  verdict === "attack" ? badge("Attack", "danger") : badge("Benign", "good");

export const catchesLink = ({ name }) => link("incidents", { state: "all", q: name });
export const undoVerdict = ({ id }) => send("DELETE", `verdicts/${id}`);

/** Each verdict's effect, or an Error. `subject` holds flows and perhaps their incident. */
export async function previewBoth(subject) {
  const preview = (verdict) =>
    send("POST", "verdicts/preview", { verdict, ...subject }).catch((error) => error);
  return { attack: await preview("attack"), benign: await preview("benign") };
}

function previewText(verdict, effect, flows) {
  if (!effect) return h("p.muted", "Working out the effect…");
  if (effect instanceof Error) return h("p.problem", `The effect is unknown. ${effect.message}`);
  if (effect.effective === 0) return h("p.muted", h("span.caution", effect.note));
  const change = verdict === "attack" ? "flag" : "quiet";
  return h(
    "p.muted",
    `Would ${change} ${number(effect.effective)} of ${count(flows, "flow")}, and `,
    h("strong", roughPercent(effect.ordinary_share)),
    " of ordinary traffic.",
    effect.effective < flows && h("span.caution", effect.note),
  );
}

/** `give(request, event)` is called with the body for POST /verdicts. */
export function verdictForm(subject, previews, give, name) {
  const onsubmit = submitted((fields) =>
    give({ ...subject, verdict: "attack", name: fields.name }),
  );
  const onclick = (event) => give({ ...subject, verdict: "benign" }, event);
  const effect = (verdict) => previewText(verdict, previews?.[verdict], subject.flows.length);
  return h(
    "form.verdict",
    { key: "form", onsubmit },
    h(
      "div.controls",
      h("input", {
        name: "name",
        value: name,
        maxlength: 200,
        autocomplete: "off",
        placeholder: "Name (optional)",
        "aria-label": "Attack name",
      }),
      h("button.destructive", "Confirm attack"),
    ),
    effect("attack"),
    h("button", { type: "button", onclick }, "Mark benign"),
    effect("benign"),
  );
}

export function givenVerdict(verdict, undo) {
  return h(
    "div.verdict.given",
    { key: verdict.id },
    h("p", verdictBadge(verdict), " ", h("strong", verdict.name)),
    h(
      "p",
      `${verdict.effect.note} It affects ${roughPercent(verdict.effect.ordinary_share)} of ordinary traffic.`,
    ),
    h("p.muted", "By ", h("bdi", verdict.author), `, ${dateTime(verdict.created_at)} UTC`),
    h(
      "div.controls",
      verdict.verdict === "attack" &&
        h("a.button", { href: catchesLink(verdict) }, "See what it catches"),
      h("button", { onclick: undo }, "Undo"),
    ),
  );
}
