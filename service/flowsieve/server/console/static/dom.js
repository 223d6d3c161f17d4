// Elements are built here and nowhere else, and a string only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "g", "path", "rect", "line", "text", "title"]);
const EVENTS = ["onclick", "onsubmit", "onchange"];
const keys = new WeakMap();
const built = new WeakMap();

/** h("a.button", {href}, "text"). The attributes are optional. `key` names a row for `patch`. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name === "key") keys.set(element, value);
    else if (name === "class") classes.push(value);
    else if (EVENTS.includes(name)) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.setAttribute("class", classes.join(" "));
  element.append(...nodes(children));
  return element;
}

// An absent child still holds its place, so that its siblings are recognised when it appears.
function nodes(children) {
  return children.flat(Infinity).map((child) => {
    if (child instanceof Node) return child;
    return document.createTextNode(child == null || child === false ? "" : child);
  });
}

/** Change only what differs, which leaves focus, selection, scroll and typed text alone. */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, nodes(children));
  // A row that moves is taken out and put back, and that blurs it.
  if (focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
}

function patchChildren(parent, wanted) {
  const present = [...parent.childNodes];
  const keyed = new Map(present.filter((n) => keys.has(n)).map((n) => [keys.get(n), n]));
  const unkeyed = present.filter((node) => !keys.has(node));
  const kept = wanted.map((fresh) => {
    const old = keys.has(fresh) ? keyed.get(keys.get(fresh)) : unkeyed.shift();
    keyed.delete(keys.get(fresh));
    return old?.nodeName === fresh.nodeName ? patchNode(old, fresh) : fresh;
  });
  const staying = new Set(kept);
  for (const node of present) if (!staying.has(node)) node.remove();
  kept.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place]);
  });
}

function patchNode(old, fresh) {
  if (old === fresh) return old;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  if (old instanceof HTMLInputElement && old.defaultValue !== fresh.defaultValue) {
    if (old !== document.activeElement) old.value = fresh.defaultValue;
  }
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of EVENTS) old[name] = fresh[name];
  patchChildren(old, [...fresh.childNodes]);
  return old;
}

/** A submit handler that is given the form's fields. */
export function submitted(use) {
  return (event) => {
    event.preventDefault();
    use(Object.fromEntries(new FormData(event.currentTarget)), event);
  };
}

/** Build an element once for each `source`. A thousand rows are too many to compare each time. */
export function unchanging(source, build) {
  if (!built.has(source)) {
    built.set(source, build());
    keys.set(built.get(source), source);
  }
  return built.get(source);
}
