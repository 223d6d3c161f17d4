import { url } from "../api.js";
import { h } from "../dom.js";
import { clock, compact } from "../format.js";
import { link } from "../routes.js";
import { badge } from "./panel.js";

const SECTIONS = [
  ["", "Overview"],
  ["incidents", "Incidents"],
  ["flows", "Flows"],
  ["review", "Review"],
  ["bank", "Bank"],
  ["model", "Model"],
];

export function masthead(route, { data, error }) {
  const severe = data?.incidents.open.high;
  const tab = ([name, title]) =>
    h(
      "a",
      { href: link(name), "aria-current": name === route.name && "page" },
      title,
      name === "incidents" &&
        severe > 0 &&
        h("span.tally", { title: "Open incidents of high severity" }, compact(severe)),
    );
  const [state, tone] = error
    ? ["Offline", "danger"]
    : !data
      ? ["Connecting", ""]
      : data.store_problem
        ? ["Degraded", "warning"]
        : ["Live", "good"];
  return [
    h(
      "a.brand",
      { href: link("") },
      h("img", { src: url("console/icon.svg"), alt: "" }),
      "Flowsieve",
    ),
    h("nav", { "aria-label": "Pages" }, SECTIONS.map(tab)),
    h(
      "div.controls",
      data?.model?.is_demo && badge("Demo", "accent"),
      data?.model === null && badge("Learning", "accent"),
      h("span.dot", { class: tone }, state),
      data && h("span.muted.numeric", `${clock(data.time)} UTC`),
    ),
  ];
}
