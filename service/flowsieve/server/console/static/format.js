// Numbers and times as people read them. Every time is UTC.

export const NONE = "–";
const PROTOCOLS = { 1: "ICMP", 6: "TCP", 17: "UDP", 58: "ICMPv6" };
const SPANS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];
const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (value) => (Math.abs(value) >= 100 ? whole : brief).format(value);
export const compact = (value) => short.format(value);
export const score = (value) => (value == null ? NONE : value.toFixed(2));
export const percent = (share) => `${brief.format(Number((100 * share).toPrecision(2)))}%`;
// Shares of ordinary traffic are estimates, and smaller ones would claim too much precision.
export const roughPercent = (share) =>
  share > 0 && share < 1e-5 ? "under 0.001%" : percent(share);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const protocol = (value) => PROTOCOLS[value] ?? value ?? NONE;
export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function bytes(value) {
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), 4);
  return `${number(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** A feature's value in its unit. Categories, NaN and infinity arrive as text. */
export function quantity(value, unit) {
  if (typeof value !== "number") return value === "" ? "none" : value;
  if (unit === "µs" && Math.abs(value) >= 1e6) return `${number(value / 1e6)} s`;
  if (unit === "µs" && Math.abs(value) >= 1e3) return `${number(value / 1e3)} ms`;
  return `${number(value)} ${value === 1 ? unit.replace(/^(packet|byte)s$/, "$1") : unit}`.trim();
}

/** Seconds since 1970, from those or from an ISO time. */
export const epoch = (time) => (typeof time === "string" ? Date.parse(time) / 1000 : time);

/** 2024-05-01T12:00:00, which is what a datetime-local field holds. */
export const isoTime = (time) => new Date(epoch(time) * 1000).toJSON()?.slice(0, 19) ?? "";
export const dateTime = (time) => (time == null ? NONE : isoTime(time).replace("T", " "));
export const clock = (time) => isoTime(time).slice(11);

export function duration(seconds) {
  const [size, unit] = SPANS.find(([span]) => seconds >= span * 2) ?? SPANS.at(-1);
  return `${number(Math.floor(Math.max(seconds, 0) / size))} ${unit}`;
}

export function ago(time, now) {
  const seconds = now - epoch(time);
  // A meter that writes local time, east of Greenwich, dates its flows in the future.
  if (seconds < -60) return `${duration(-seconds)} ahead`;
  return seconds < 5 ? "just now" : `${duration(seconds)} ago`;
}
