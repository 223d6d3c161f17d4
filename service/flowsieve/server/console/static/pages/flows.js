import { get } from "../api.js";
import { h, submitted, unchanging } from "../dom.js";
import { NONE, bytes, count, number } from "../format.js";
import { go, link } from "../routes.js";
import { noticeBanner } from "../widgets/banners.js";
import { flowColumns, scoreCell } from "../widgets/flows.js";
import { empty, field, heading, pending } from "../widgets/panel.js";
import { table } from "../widgets/table.js";

const LIMITS = [200, 1000];

const limitOf = (query) => LIMITS.find((limit) => String(limit) === query.limit) ?? LIMITS[0];
const inUtc = (time) => time && `${time}Z`;

async function load(query) {
  const period = { since: inUtc(query.since), until: inUtc(query.until) };
  const { flows, notice } = await get("flows", {
    address: query.address,
    site: query.site,
    ...period,
    limit: limitOf(query),
  });
  return { query, flows, notice };
}

function results({ flows, query }) {
  if (!flows.length) {
    return empty(
      "No logged flow matches",
      "An address must be whole, and old flows leave the log as it fills.",
    );
  }
  const full = flows.length === limitOf(query);
  const more = full && LIMITS.find((limit) => limit > flows.length);
  const flagged = flows.filter((flow) => flow.flowsieve_is_anomaly).length;
  return [
    table(
      [
        ...flowColumns(flows),
        flows.some((flow) => flow.flowsieve_site) && [
          "Site",
          (flow) => flow.flowsieve_site || NONE,
          "optional",
        ],
        ["Sensor", (flow) => flow.flowsieve_sensor, "optional"],
        ["Score", (flow) => scoreCell(flow.flowsieve_score, flow.flowsieve_is_anomaly), "numeric"],
      ],
      flows,
      () => ({}),
    ),
    h(
      "footer",
      h(
        "span.muted",
        `${full ? "The latest " : ""}${count(flows.length, "flow")}, ${number(flagged)} flagged`,
      ),
      more &&
        h(
          "a.button",
          { href: link("flows", { ...query, limit: more }) },
          `Show up to ${number(more)}`,
        ),
    ),
  ];
}

export default function flows({ refresh }) {
  function search(fields) {
    const query = { ...fields, address: fields.address.trim() };
    if (link("flows", query) === location.hash) refresh();
    else go("flows", query);
  }

  function view({ content, status: { flow_log: log, sensors, notices }, query }) {
    const sites = [...new Set([...sensors.map((one) => one.site), query.site])].filter(Boolean);
    const option = (site) => h("option", { key: site, selected: site === query.site }, site);
    const time = (name) =>
      h("input", { type: "datetime-local", step: 1, name, value: query[name] });
    const current = !content.error && content.data?.query === query;
    return [
      heading(
        "Flows",
        log &&
          `Flagged or not, newest first. The log holds ${bytes(log.bytes)} of its ${bytes(log.max_bytes)}.`,
      ),
      h(
        "form.toolbar",
        { role: "search", onsubmit: submitted(search) },
        field(
          "Address, at either end",
          h("input", {
            type: "search",
            name: "address",
            value: query.address,
            maxlength: 64,
            placeholder: "Any",
            autocomplete: "off",
          }),
        ),
        sites.length > 0 &&
          field(
            "Site",
            h("select", { name: "site" }, h("option", { value: "" }, "Any"), sites.map(option)),
          ),
        field("From, UTC", time("since")),
        field("To, UTC", time("until")),
        h("button.primary", "Search"),
      ),
      current && !notices.includes(content.data.notice) && noticeBanner(content.data.notice),
      current
        ? unchanging(content.data, () => h("section.panel", results(content.data)))
        : h("section.panel", pending(content)),
    ];
  }

  return { title: "Flows", load, view };
}
