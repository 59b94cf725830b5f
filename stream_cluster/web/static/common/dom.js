// Builds elements. A string child always becomes a text node, so users' text can never become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy forbids the style attribute, but not the object model.
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else element.setAttribute(name, value);
  }
  show(element, children);
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replace an element's children. Arrays are flattened; null, undefined and false are left out. */
export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

/** As `show`, and the focus passes to the new element that has the same `data-key`. */
export function showKeepingFocus(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement.dataset.key;
  show(element, children);
  if (key) element.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

export function byId(id) {
  return document.getElementById(id);
}

/** Wrap `render` to run only when its arguments differ from the last call's, which keeps selections and focus. */
export function onChange(render) {
  let last;
  return (...values) => {
    const now = JSON.stringify(values);
    if (now !== last) render(...values);
    last = now;
  };
}

/** Call `draw(width)` once `element` is laid out, and again whenever its width changes. */
export function onWidth(element, draw) {
  const drawAt = onChange(draw);
  new ResizeObserver(() => requestAnimationFrame(() => element.clientWidth && drawAt(element.clientWidth))).observe(
    element,
  );
  // Nothing is observed while a page is laid out for printing.
  addEventListener("beforeprint", () => element.clientWidth && drawAt(element.clientWidth));
}

/** A name such as `days_since_signup`, which may wrap after each separator. */
export function breakable(name) {
  return name.split(/(?<=[_.=])|(?<=\p{Ll})(?=\p{Lu})/u).map((part) => [part, html("wbr")]);
}

export function notice(tone, text) {
  return html("p", { class: "notice", "data-tone": tone }, text);
}

export function emptyState(title, detail) {
  return html("div", { class: "empty" }, html("strong", {}, title), html("span", {}, detail));
}

export function table(headings, rows) {
  const head = headings.map((heading) => html("th", { scope: "col" }, heading));
  const body = rows.map((cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html("td", {}, cell)),
    ),
  );
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
}

export function prefersStillness() {
  return matchMedia("(prefers-reduced-motion: reduce)").matches;
}
