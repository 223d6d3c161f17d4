// Shows the page that the address names, and keeps it and the service's status up to date.
//
// A page is a function that is called once for each visit. It returns `title`, `view`, and
// perhaps `load` and the `seconds` between loads.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import bank from "./pages/bank.js";
import flows from "./pages/flows.js";
import incident from "./pages/incident.js";
import model from "./pages/model.js";
import overview from "./pages/overview.js";
import queue from "./pages/queue.js";
import review from "./pages/review.js";
import { Poll } from "./poll.js";
import { currentRoute, link } from "./routes.js";
import { banners } from "./widgets/banners.js";
import { masthead } from "./widgets/masthead.js";
import { notify } from "./widgets/notices.js";
import { empty, pending } from "./widgets/panel.js";
import { windowSeconds } from "./widgets/traffic.js";
import "./shortcuts.js";

const PAGES = new Map(
  Object.entries({ "": overview, incidents: queue, flows, review, bank, model }),
);
const STATUS_SECONDS = 2;
const STATUS_PATIENCE_SECONDS = 10;

const main = document.querySelector("main");
const loadStatus = () =>
  get("status", { seconds: windowSeconds(route.query) }, STATUS_PATIENCE_SECONDS);
const status = new Poll(loadStatus, STATUS_SECONDS, draw);
let route, page, content;
let acting = false;

function missing() {
  const view = () =>
    empty("There is no such page", h("a", { href: link("") }, "Go to the overview"));
  return { title: "Not found", view };
}

const refresh = () => Promise.all([status.refresh(), content.refresh()]);

/** Make a change, say how it went, and show the result. A double click makes it once. */
async function act(change, event) {
  if (acting || event?.detail > 1) return;
  acting = true;
  main.ariaBusy = "true";
  try {
    const message = await change();
    if (message) notify(message);
    await content.refresh();
    status.refresh();
  } catch (error) {
    notify(error.message, "danger");
  } finally {
    acting = false;
    main.ariaBusy = null;
  }
}

function draw() {
  document.title = `${page.title} · Flowsieve`;
  patch(document.querySelector("#masthead"), masthead(route, status));
  patch(document.querySelector("#banners"), banners(status, content));
  const shown = { content, status: status.data, query: route.query };
  patch(main, status.data ? page.view(shown) : pending(status));
}

function navigate() {
  const from = route;
  route = currentRoute();
  // A change of filter keeps the page, and with it the focus.
  if (from?.name !== route.name || from.id !== route.id) {
    const open = route.name === "incidents" && route.id ? incident : PAGES.get(route.name);
    content?.stop();
    page = (open ?? missing)({ id: route.id, act, draw, refresh });
    content = new Poll(async () => page.load?.(route.query), page.seconds, draw);
    document.querySelector("dialog")?.close();
    main.replaceChildren();
    scrollTo(0, 0);
    if (from) main.focus({ preventScroll: true });
  }
  draw();
  refresh();
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () =>
  [status, content].forEach((poll) => poll.wake()),
);
navigate();
