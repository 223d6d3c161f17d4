import { send } from "../api.js";
import { h } from "../dom.js";
import { dateTime, number } from "../format.js";
import { ask } from "./dialog.js";
import { notify } from "./notices.js";
import { badge, empty, field, loaded, panel } from "./panel.js";
import { table } from "./table.js";

const LIFETIMES = [
  ["In a week", 168],
  ["In an hour", 1],
  ["In a day", 24],
  ["In 30 days", 720],
  ["Never", ""],
];

/** Ask for a new suppression, starting from an incident's addresses if there is one. */
export function askToSuppress({ src_ip, dst_ip, dst_port, site }, now, refresh) {
  const input = (name, value, more) => h("input", { name, value, autocomplete: "off", ...more });
  const any = { placeholder: "Any" };
  const body = [
    h(
      "p.muted",
      "Flows that meet every condition open no incident. They are still scored and logged.",
    ),
    h(
      "div.fields",
      field("Source address or network", input("source", src_ip, any)),
      field("Target address or network", input("destination", dst_ip, any)),
      field("Target port", input("port", dst_port, { ...any, type: "number", min: 0, max: 65535 })),
      field("Site", input("site", site, { ...any, maxlength: 63 })),
      field(
        "Expires",
        h(
          "select",
          { name: "hours" },
          LIFETIMES.map(([text, value]) => h("option", { value }, text)),
        ),
      ),
    ),
    field("Reason", input("reason", "", { maxlength: 200 })),
  ];
  ask("Suppress expected activity", body, "Suppress", async (fields) => {
    await send("POST", "suppressions", {
      source: fields.source.trim() || null,
      destination: fields.destination.trim() || null,
      port: fields.port ? Number(fields.port) : null,
      site: fields.site.trim() || null,
      expires_at: fields.hours ? new Date((now + fields.hours * 3600) * 1000) : null,
      reason: fields.reason,
    });
    notify("Suppressed. The rule and its hits are on the Bank page.");
    refresh();
  });
}

export function suppressionsPanel(content, now, refresh) {
  const condition = (name) => (rule) =>
    rule[name] == null ? h("span.muted", "Any") : h("span.address", rule[name]);
  const remove = (rule) =>
    ask(
      "Delete this suppression?",
      h("p", "Flows that it covers will open incidents again."),
      "Delete",
      () => send("DELETE", `suppressions/${rule.id}`).then(refresh),
    );
  const expiry = (rule) =>
    !rule.active ? badge("Expired") : rule.expires_at ? dateTime(rule.expires_at) : "Never";
  const columns = [
    ["Source", condition("source")],
    ["Target", condition("destination")],
    ["Port", condition("port")],
    ["Site", condition("site")],
    [
      "Reason",
      (rule) => [
        rule.reason,
        h("div.muted", "By ", h("bdi", rule.author), `, ${dateTime(rule.created_at)} UTC`),
      ],
      "wide",
    ],
    ["Hits", (rule) => number(rule.hits), "numeric"],
    ["Expires, UTC", expiry, "time"],
    ["", (rule) => h("button.quiet", { onclick: () => remove(rule) }, "Delete")],
  ];
  return panel(
    "Suppressions",
    h("button", { onclick: () => askToSuppress({}, now, refresh) }, "Add suppression"),
    loaded(content, ({ suppressions }) =>
      suppressions.length
        ? table(columns, suppressions)
        : empty(
            "No suppressions",
            "Add one for expected activity, such as your own vulnerability scanner.",
          ),
    ),
  );
}
