// Building the page. A string always becomes a text node, never markup.

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

/** Replaces a node's children. Lists are flattened, and what is null or false is left out. */
export function fill(node, ...children) {
  const hadFocus = node.contains(document.activeElement);
  node.replaceChildren();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  if (hadFocus && !node.contains(document.activeElement)) focusAround(node);
  return node;
}

/** For when a control that has the focus goes. The keyboard would otherwise start again from the top of the page. */
export function focusAround(node) {
  const around = node.closest("form, .card, .section, main");
  around.tabIndex = -1;
  around.focus({ preventScroll: true });
}

/** As the style sheets judge it. */
export function isPhone() {
  return matchMedia("(max-width: 40rem)").matches;
}

export function fromTemplate(id) {
  return document.getElementById(id).content.cloneNode(true);
}

/** The elements under `root` by their `data-slot`. */
export function slots(root) {
  // Not `node.dataset`, which in a form is the control of that name.
  const named = [...root.querySelectorAll("[data-slot]")].map((node) => [node.getAttribute("data-slot"), node]);
  return Object.fromEntries(named);
}

/** Puts a template on the page, and returns its slots. */
export function showView(id, title) {
  const main = fill(document.querySelector("main"), fromTemplate(id));
  const view = slots(main);
  view.title?.append(title);
  document.title = `${title} · Betahat`;
  main.querySelector("h1").focus({ preventScroll: true });
  window.scrollTo(0, 0);
  return view;
}

export function note(...children) {
  return element("span", { class: "note" }, children);
}

export function paragraph(...children) {
  return element("p", {}, children);
}

export function badge(words) {
  return element("span", { class: "badge" }, words);
}

export function link(href, ...children) {
  return element("a", { href }, children);
}

export function linkButton(words, onClick, attributes = {}) {
  const button = element("button", { type: "button", class: "link", ...attributes }, words);
  button.addEventListener("click", onClick);
  return button;
}

export function option(value, words = value) {
  return element("option", { value }, words);
}
