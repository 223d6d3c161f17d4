// Trouble that an analyst should know of, whichever page is open.

import { h } from "../dom.js";
import { clock, count, score } from "../format.js";
import { link } from "../routes.js";
import { isSilent, isUnscored } from "./sensors.js";

const banner = (tone, title, ...text) =>
  h("div.banner", { class: tone, key: title }, h("strong", title), " ", text);

/** A sentence from the service, such as that it sees only some of the flows. */
export const noticeBanner = (text) => text && h("div.banner.accent", { key: text }, text);

const names = (sensors) =>
  sensors
    .slice(0, 5)
    .map((sensor) => sensor.name)
    .join(", ");

function modelBanners({ source, threshold, drift }, several) {
  const titled = (text) => `${text}${several ? ` for ${source}` : ""}.`;
  const details = () => h("a", { href: link("model", { source }) }, "Details");
  return [
    threshold?.storm &&
      banner(
        "warning",
        titled("Alert storm"),
        `Far more flows are flagged than usual, so the threshold is held at ${score(threshold.value)}.`,
      ),
    threshold?.at_cap &&
      banner(
        "warning",
        titled("The threshold cannot rise further"),
        "Alerts are over twice the rate asked for. If they are false, retrain on recent flows. ",
        details(),
      ),
    drift.length > 0 &&
      banner(
        "warning",
        titled("Traffic has drifted"),
        `It differs from the training data in ${count(drift.length, "feature")}. `,
        details(),
      ),
  ];
}

export function banners(status, content) {
  const since = (poll) => `What is shown is from ${clock(poll.loadedAt)} UTC.`;
  if (!status.data) return [];
  if (status.error) {
    const title = status.error.status
      ? "The service refuses the console."
      : "The service is unreachable.";
    const reason = status.error.status ? `${status.error.message} ` : "";
    return banner("danger", title, `${reason}${since(status)} Still trying.`);
  }
  const { store_problem, store_losses, flow_log, sensors, sources, notices } = status.data;
  const silent = sensors.filter((sensor) => isSilent(sensor, status.data));
  const unscored = sensors.filter((sensor) => isUnscored(sensor, status.data));
  const learning = sources.find((one) => !one.model && unscored[0]?.sources.includes(one.source));
  return [
    store_problem &&
      banner(
        "danger",
        "The store is down.",
        "Flows are still taken, but verdicts cannot be given and incidents are held back. ",
        store_problem,
      ),
    content.error &&
      content.data &&
      banner(
        "warning",
        "This page is out of date.",
        store_problem ? "" : `${content.error.message} `,
        since(content),
      ),
    store_losses > 0 &&
      banner(
        "warning",
        "The store lost its data.",
        "Verdicts were restored from memory, but earlier incidents are gone. Check its persistence.",
      ),
    flow_log?.problem &&
      banner(
        "warning",
        "The flow log cannot be written.",
        `${flow_log.problem}. Scoring goes on, but new flows are not kept for search or training.`,
      ),
    silent.length > 0 &&
      banner(
        "warning",
        `${count(silent.length, "sensor")} silent.`,
        `Nothing is arriving from ${names(silent)}.`,
      ),
    unscored.length > 0 &&
      banner(
        "warning",
        `${count(unscored.length, "sensor")} unscored.`,
        `No model reads the flows from ${names(unscored)}. They are kept, and their hosts are watched. `,
        h("a", { href: link("model", { source: learning?.source }) }, "Train one"),
      ),
    ...sources.flatMap((one) => modelBanners(one, sources.length > 1)),
    ...notices.map(noticeBanner),
  ].filter(Boolean);
}
