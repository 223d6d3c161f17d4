import { h } from "../dom.js";
import { number } from "../format.js";

/** Each column is [title, cell(row), classes]. `attributes(row)` gives a row at least its key. */
export function table(columns, rows, attributes = (row) => ({ key: row.id })) {
  const shown = columns.filter(Boolean);
  return h(
    "div.scroller",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          shown.map(([title, , style]) => h("th", { class: style, scope: "col" }, title)),
        ),
      ),
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            attributes(row),
            shown.map(([, cell, style]) => h("td", { class: style }, cell(row))),
          ),
        ),
      ),
    ),
  );
}

export function pager(offset, size, total, linkTo) {
  const step = (text, to, possible) =>
    h("a.button", possible ? { href: linkTo(to || null) } : { "aria-disabled": "true" }, text);
  const last = Math.min(offset + size, total);
  return h(
    "footer",
    h("span.muted", `${number(Math.min(offset + 1, last))}–${number(last)} of ${number(total)}`),
    h(
      "div.controls",
      step("Previous", Math.max(Math.min(offset, total) - size, 0), offset > 0),
      step("Next", offset + size, last < total),
    ),
  );
}

export const offsetOf = (query) => Math.max(parseInt(query.offset, 10) || 0, 0);
