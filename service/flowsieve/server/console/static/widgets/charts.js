// Charts are laid out in percentages, so they fit any width without being drawn again.

import { h } from "../dom.js";
import { clock, compact, count, number, score } from "../format.js";

const at = (share) => `${(100 * share).toFixed(2)}%`;

/** `rows` and `columns` are ticks, each [share of the axis, label]. */
function chart(label, style, rows, columns, ...marks) {
  return h(
    "div.chart",
    { class: style },
    h(
      "svg",
      { role: "img", "aria-label": label },
      h(
        "g",
        rows.map(([share, text]) => [
          h("line.grid", { x1: 0, x2: "100%", y1: at(1 - share), y2: at(1 - share) }),
          h("text", { x: -8, y: at(1 - share), dy: 4, "text-anchor": "end" }, text),
        ]),
      ),
      h(
        "g",
        columns.map(([share, text]) =>
          h("text", { x: at(share), y: "100%", dy: 17, "text-anchor": "middle" }, text),
        ),
      ),
      marks,
    ),
  );
}

function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 10].find((step) => step * power >= value) * power;
}

/** `points` are evenly spaced, each {time, value}. */
export function rateChart(label, tone, points, tickSeconds) {
  const top = roundedUp(Math.max(...points.map((point) => point.value), 1));
  const last = points.length - 1;
  const line = points
    .map(({ value }, x) => `${x},${(100 - (100 * value) / top).toFixed(1)}`)
    .join("L");
  const ticks = points.flatMap(({ time }, x) =>
    time % tickSeconds === 0 ? [[x / last, clock(time).slice(0, 5)]] : [],
  );
  return chart(
    label,
    `rate ${tone}`,
    [0, 0.5, 1].map((share) => [share, compact(share * top)]),
    ticks,
    h(
      "svg",
      { viewBox: `0 0 ${last} 100`, preserveAspectRatio: "none" },
      h("path.area", { d: `M0,100L${line}L${last},100Z` }),
      h("path.line", { d: `M${line}` }),
    ),
    h(
      "g",
      points.map(({ time, value }, x) =>
        h(
          "rect.probe",
          { x: at((x - 0.5) / last), width: at(1 / last), height: "100%" },
          h("title", `${clock(time)} UTC: ${number(value)} a second`),
        ),
      ),
    ),
  );
}

/** `edges` are the bins' upper edges, and one last bin holds the rest. */
export function scoreChart(edges, counts, threshold) {
  const [step, end] = [edges[0], edges.at(-1) + edges[0]];
  const decades = Math.max(Math.ceil(Math.log10(Math.max(...counts))), 1);
  // The axis starts below one, so that a single flow still has a bar.
  const height = (n) => (n ? (Math.log10(n) + 0.4) / (decades + 0.4) : 0);
  const rows = Array.from({ length: decades + 1 }, (_, power) => [
    height(10 ** power),
    compact(10 ** power),
  ]);
  const columns = [0, ...edges.filter(Number.isInteger)].map((edge) => [
    edge / end,
    edge === edges.at(-1) ? `${edge}+` : edge,
  ]);
  const bins = counts.map((n, bin) => {
    const [low, high] = [bin * step, edges[bin]];
    const shape = { x: at((low + step * 0.08) / end), width: at((step * 0.84) / end), rx: 1.5 };
    const tone = low + step / 2 >= threshold ? "danger" : "accent";
    return h(
      "rect.bin",
      { ...shape, class: tone, y: at(1 - height(n)), height: at(height(n)) },
      h(
        "title",
        `${high ? `${score(low)} to ${score(high)}` : `Over ${low}`}: ${count(n, "flow")}`,
      ),
    );
  });
  const x = at(Math.min(threshold / end, 1));
  return chart(
    "Flows by score, on a logarithmic scale",
    "scores",
    [[0, ""], ...rows],
    columns,
    h("g", bins),
    h("line.threshold", { x1: x, x2: x, y1: -18, y2: "100%" }),
    h("text.threshold", { x, y: -8, dx: 6 }, `Threshold ${score(threshold)}`),
  );
}
