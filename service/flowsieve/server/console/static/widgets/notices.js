import { h } from "../dom.js";

const SECONDS = 6;

/** Say how an action went. A failure stays until it is dismissed or the next action replaces it. */
export function notify(message, tone = "good") {
  const dismiss = () => notice.remove();
  const notice = h(
    "div.notice",
    { class: tone },
    h("span", message),
    h("button.quiet", { onclick: dismiss, "aria-label": "Dismiss" }, "×"),
  );
  document.querySelector("#notices").replaceChildren(notice);
  if (tone === "good") setTimeout(dismiss, SECONDS * 1000);
}
