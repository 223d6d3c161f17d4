// "/" goes to the page's search field, and "j" and "k" step through its rows.

const STEPS = { j: 1, k: -1 };

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, select, dialog")) return;
  let target;
  if (event.key === "/") target = document.querySelector("input[type=search]");
  if (event.key in STEPS) {
    const rows = [...document.querySelectorAll("[data-row]")];
    target = rows[rows.indexOf(document.activeElement) + STEPS[event.key]];
  }
  if (target) {
    event.preventDefault();
    target.focus();
  }
});
