// The pieces that every page is made of.

import { h } from "../dom.js";

export function heading(title, subtitle, ...controls) {
  return h(
    "div.heading",
    h("div", h("h1", title), subtitle && h("p.muted", subtitle)),
    h("div.controls", controls),
  );
}

export function panel(title, aside, ...body) {
  return h(
    "section.panel",
    { key: title, "aria-label": title },
    h("header", h("h2", title), h("div.controls.muted", aside)),
    body,
  );
}

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));
export const badge = (text, tone = "") => h("span.badge", { class: tone }, text);

/** What to show in place of a poll's data while there is none. */
export function pending(poll) {
  if (!poll.error) return h("div.loading", { "aria-label": "Loading" }, h("i"), h("i"), h("i"));
  const titles = { 404: "Not found", 409: "Not available", 503: "Unavailable for now" };
  return h(
    "div.empty",
    { role: "alert" },
    h("strong", titles[poll.error.status] ?? "This could not be loaded"),
    h("p", poll.error.message),
    h("button", { onclick: () => poll.refresh() }, "Try again"),
  );
}

export const loaded = (poll, view) => (poll.data ? view(poll.data) : pending(poll));

export function figure(label, value, note, tone) {
  return h(
    "div.figure",
    h("span.label", label),
    h("strong", { class: tone }, value),
    h("span.muted", note),
  );
}

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

/** A choice between links, each [text, href, whether it is the current one]. */
export function choices(label, options) {
  return h(
    "nav.choices",
    { "aria-label": label },
    options.map(([text, href, current]) =>
      h("a", { href, "aria-current": current && "true" }, text),
    ),
  );
}

export const field = (label, control) => h("label.field", h("span.label", label), control);

export function bar(share, tone) {
  const width = `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%`;
  return h(
    "svg.bar",
    { class: tone, "aria-hidden": "true" },
    h("rect", { width, height: "100%", rx: 2 }),
  );
}
