// The service's messages in the page's own words: a field that has a control goes by that control's label.

import { element } from "./dom.js";
import { count } from "./format.js";

/** Fields whose job is done by a control of another name. */
const STAND_INS = { features: "extra_features" };
/** The first control of each name, in any view. */
const CONTROLS = new Map();
for (const { content } of document.querySelectorAll("template")) {
  for (const control of content.querySelectorAll(".field [name], .field[name]")) {
    if (!CONTROLS.has(control.name)) CONTROLS.set(control.name, control);
  }
}

/** The names that a field's control may have, likeliest first. */
export function controlNames(field) {
  return [field, STAND_INS[field], `${field}.type`, `preprocess.${field}`, `cv.${field}`];
}

/** Of a field, or of a field and its value, as in `penalty: none`. Undefined if the page has no such control. */
export function labelOf(setting) {
  const [field, value] = setting.split(": ");
  const control = controlNames(field).map((name) => CONTROLS.get(name)).find(Boolean);
  const label = field === "types" ? "Type" : control?.closest(".field").firstElementChild.textContent.trim();
  if (!label || value === undefined) return label;
  const wanted = value === control?.dataset.default ? "" : value;
  const chosen = [...(control?.options ?? [])].find((option) => option.value === wanted);
  return chosen && `${label}: ${chosen.text}`;
}

export function inWords(message) {
  // The service puts the names of its fields in backticks.
  return message.split(/`([^`]+)`/).map((part, place) => {
    if (place % 2 === 0) return part;
    const label = labelOf(part);
    return label ? `“${label}”` : element("code", {}, part);
  });
}

export function isWarning({ severity }) {
  return severity === "warning";
}

/** The first warning of each kind, with the rest of that kind folded under it. Then the notes, folded together. */
export function warningList(notices) {
  const warnings = notices.filter(isWarning);
  const notes = notices.filter((notice) => !isWarning(notice));
  const items = [...new Set(warnings.map((warning) => warning.code))].map((code) => {
    const [first, ...rest] = warnings.filter((warning) => warning.code === code);
    return element("li", {}, inWords(first.message), folded(rest, `${rest.length} more like it`));
  });
  const list = items.length > 0 && element("ul", { class: "warnings", "aria-label": "Warnings" }, items);
  return notices.length > 0 && element("div", { class: "notices" }, list, folded(notes, count(notes.length, "note")));
}

function folded(notices, summary) {
  const messages = notices.map(({ message }) => element("p", {}, inWords(message)));
  return notices.length > 0 && element("details", {}, element("summary", {}, summary), messages);
}
