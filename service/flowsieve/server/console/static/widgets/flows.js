// Columns and details that every list of flows shares.

import { h } from "../dom.js";
import { NONE, dateTime, epoch, isoTime, number, protocol, score } from "../format.js";
import { link } from "../routes.js";
import { facts } from "./panel.js";

const AROUND_SECONDS = 900;

/** A link to what else a host did from a little before `from` to a little after `to`. */
export function hostLink(address, from, to = from) {
  const period =
    from == null
      ? {}
      : {
          since: isoTime(epoch(from) - AROUND_SECONDS),
          until: isoTime(epoch(to) + AROUND_SECONDS),
        };
  const title = "What else this host did around that time";
  return h("a.address", { href: link("flows", { address, ...period }), title }, address);
}

function endpoint(address, port, time) {
  return [
    address == null ? NONE : hostLink(address, time),
    port != null && h("span.muted.address", `:${port}`),
  ];
}

export const scoreCell = (value, flagged) =>
  h("span.score", { class: flagged && "danger" }, score(value));

/** `flowOf` finds the flow object in a row. */
export function flowColumns(rows, flowOf = (row) => row) {
  // Only CICFlowMeter's flows have these.
  const both = (title, forward, backward) =>
    rows.some((row) => forward in flowOf(row)) && [
      title,
      (flow) => [forward, backward].map((name) => number(flow[name] ?? 0)).join(" / "),
      "numeric optional",
    ];
  return [
    ["Time, UTC", (flow) => dateTime(flow.timestamp), "time"],
    ["Source", (flow) => endpoint(flow.src_ip, flow.src_port, flow.timestamp)],
    ["Target", (flow) => endpoint(flow.dst_ip, flow.dst_port, flow.timestamp)],
    ["Protocol", (flow) => protocol(flow.protocol), "optional"],
    both("Packets out / in", "tot_fwd_pkts", "tot_bwd_pkts"),
    both("Bytes out / in", "totlen_fwd_pkts", "totlen_bwd_pkts"),
  ]
    .filter(Boolean)
    .map(([title, cell, style]) => [title, (row) => cell(flowOf(row)), style]);
}

export function measurements(flow) {
  const pairs = Object.entries(flow).map(([name, value]) => [name, String(value ?? NONE)]);
  return h("div.measurements", facts(pairs));
}
