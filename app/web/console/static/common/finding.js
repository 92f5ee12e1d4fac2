// Finding a column among many.

import { element } from "./dom.js";

const FEW = 12;

/** A search box, or false where the names are few. `onFound` gets a test of whether a name matches. */
export function finder(label, count, onFound) {
  if (count <= FEW) return false;
  const box = element("input", { type: "search", placeholder: "Find a column", "aria-label": label });
  const plain = (words) => words.toLowerCase().replace(/[\s_]/g, "");
  box.addEventListener("input", (event) => {
    // Searching changes nothing that the form would send.
    event.stopPropagation();
    onFound((name) => plain(name).includes(plain(box.value)));
  });
  box.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  return box;
}

/** A search box that hides those of `nodes` whose `names` do not match. */
export function sifter(label, names, nodes) {
  const sift = (matches) => nodes.forEach((node, place) => (node.hidden = !matches(names[place])));
  return finder(label, names.length, sift);
}

/** Fills a fieldset with a checkbox for each name. Returns the function that gives those that are ticked. */
export function checklist(fieldset, names, ticked = []) {
  const boxes = names.map(() => element("input", { type: "checkbox" }));
  boxes.forEach((box, place) => (box.checked = ticked.includes(names[place])));
  const lines = names.map((name, place) => element("label", { class: "check" }, boxes[place], name));
  const search = sifter(`Find among: ${fieldset.firstElementChild.textContent}`, names, lines);
  fieldset.append(search || "", element("div", { class: "checks" }, lines));
  if (ticked.length > 0) fieldset.closest("details").open = true;
  return () => (fieldset.hidden ? [] : names.filter((_, place) => boxes[place].checked));
}
