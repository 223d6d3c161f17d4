import { h, submitted } from "../dom.js";

/** Ask before running `commit(fields)`. If that fails, the dialog stays open and says why. */
export function ask(title, body, verb, commit) {
  const problem = h("p.problem", { role: "alert" });
  const button = h("button.primary", verb);
  const onsubmit = submitted(async (fields) => {
    button.disabled = true;
    try {
      await commit(fields);
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
      button.disabled = false;
      button.focus();
    }
  });
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("form", { onsubmit }, h("h2", title), body, problem, h("div.controls", cancel, button)),
  );
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}
