import { get, url } from "../api.js";
import { h, submitted } from "../dom.js";
import { capitalised, compact, sum } from "../format.js";
import { go, link } from "../routes.js";
import { incidentTable } from "../widgets/incidents.js";
import { choices, empty, heading, loaded } from "../widgets/panel.js";
import { offsetOf, pager } from "../widgets/table.js";

const PAGE = 50;
const STATES = ["open", "acknowledged", "closed", "all"];
const SEVERITIES = ["high", "medium", "low"];

const filters = ({ state = "open", severity, q }) => ({
  state: state === "all" ? null : state,
  severity,
  q,
});

let lastQuery = {};

/** The queue as it was last filtered, for coming back from an incident. */
export const queueLink = () => link("incidents", lastQuery);

async function load(query) {
  lastQuery = query;
  const page = await get("incidents", { ...filters(query), offset: offsetOf(query), limit: PAGE });
  return { ...page, query };
}

function toolbar(query, counts) {
  const changed = (change) => ({ ...query, offset: null, ...change });
  const option = (text, change, current) => [text, link("incidents", changed(change)), current];
  const tally = (state) =>
    sum((state === "all" ? Object.values(counts) : [counts[state]]).flatMap(Object.values));
  return h(
    "div.toolbar",
    choices(
      "State",
      STATES.map((state) =>
        option(
          [capitalised(state), h("span.muted", compact(tally(state)))],
          { state },
          state === (query.state ?? "open"),
        ),
      ),
    ),
    choices("Severity", [
      option("Any severity", { severity: null }, !query.severity),
      ...SEVERITIES.map((severity) =>
        option(capitalised(severity), { severity }, severity === query.severity),
      ),
    ]),
    h(
      "form.controls.search",
      { role: "search", onsubmit: submitted(({ q }) => go("incidents", changed({ q: q.trim() }))) },
      h("input", {
        type: "search",
        name: "q",
        value: query.q,
        maxlength: 200,
        autocomplete: "off",
        placeholder: "Address, port or attack name",
        "aria-label": "Search incidents",
      }),
      h("button", "Search"),
    ),
  );
}

function view({ content, status, query }) {
  const filtered = query.q || query.severity || (query.state ?? "open") !== "open";
  const nothing = filtered
    ? empty(
        "No incident matches",
        "New ones appear here as they happen. ",
        h("a", { href: link("incidents") }, "Clear the filters"),
      )
    : empty("No open incidents", "Nothing needs attention.");
  return [
    heading(
      "Incidents",
      "Most pressing first",
      h(
        "a.button",
        {
          href: url("incidents.csv", filters(query)),
          download: true,
          title: "Up to 10,000, with these filters",
        },
        "Export CSV",
      ),
    ),
    toolbar(query, status.incidents),
    h(
      "section.panel",
      { class: content.data && content.data.query !== query && "outdated" },
      loaded(content, ({ incidents, total }) =>
        total === 0
          ? nothing
          : [
              incidentTable(incidents),
              pager(offsetOf(query), PAGE, total, (offset) =>
                link("incidents", { ...query, offset }),
              ),
            ],
      ),
    ),
  ];
}

export default () => ({ title: "Incidents", seconds: 3, load, view });
