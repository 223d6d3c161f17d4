// Columns and details that every list of flows shares.

import { h } from "../dom.js";
import { NONE, dateTime, epoch, isoTime, number, protocol, score } from "../format.js";
import { link } from "../routes.js";
import { facts } from "./panel.js";

const AROUND_SECONDS = 900;
// What each end sent, as CICFlowMeter, NFStream and the other sources name it.
const PACKETS = [
  ["tot_fwd_pkts", "tot_bwd_pkts"],
  ["src2dst_packets", "dst2src_packets"],
  ["src_packets", "dst_packets"],
];
const BYTES = [
  ["totlen_fwd_pkts", "totlen_bwd_pkts"],
  ["src2dst_bytes", "dst2src_bytes"],
  ["src_bytes", "dst_bytes"],
];

/** A link to what else a host did from a little before `from` to a little after `to`. */
export function hostLink(address, site, from, to = from) {
  const period =
    from == null
      ? {}
      : {
          since: isoTime(epoch(from) - AROUND_SECONDS),
          until: isoTime(epoch(to) + AROUND_SECONDS),
        };
  const title = "What else this host did around that time";
  return h("a.address", { href: link("flows", { address, site, ...period }), title }, address);
}

function endpoint(address, port, { timestamp, flowsieve_site }) {
  return [
    address == null ? NONE : hostLink(address, flowsieve_site, timestamp),
    port != null && h("span.muted.address", `:${port}`),
  ];
}

export const scoreCell = (value, flagged) =>
  h("span.score", { class: flagged && "danger" }, score(value));

/** `flowOf` finds the flow object in a row. */
export function flowColumns(rows, flowOf = (row) => row) {
  const both = (title, spellings) => {
    const namesIn = (flow) => spellings.find(([name]) => name in flow);
    const cell = (flow) =>
      namesIn(flow)
        ?.map((name) => (Number.isFinite(flow[name]) ? number(flow[name]) : NONE))
        .join(" / ") ?? NONE;
    return rows.some((row) => namesIn(flowOf(row))) && [title, cell, "numeric optional"];
  };
  return [
    ["Time, UTC", (flow) => dateTime(flow.timestamp), "time"],
    ["Source", (flow) => endpoint(flow.src_ip, flow.src_port, flow)],
    ["Target", (flow) => endpoint(flow.dst_ip, flow.dst_port, flow)],
    ["Protocol", (flow) => protocol(flow.protocol), "optional"],
    both("Packets out / in", PACKETS),
    both("Bytes out / in", BYTES),
  ]
    .filter(Boolean)
    .map(([title, cell, style]) => [title, (row) => cell(flowOf(row)), style]);
}

export function measurements(flow) {
  const pairs = Object.entries(flow).map(([name, value]) => [name, String(value ?? NONE)]);
  return h("div.measurements", facts(pairs));
}
