// The service's messages in the page's own words: a field that has a control goes by that control's label.

import { element } from "./dom.js";
import { SPEC_FIELDS, count } from "./format.js";

/** Fields whose job is done by a control of another name. */
const STAND_INS = { features: "extra_features", on: "dataset", split: "split.test" };
/** Fields whose job the table of columns does. */
const TYPES = ["types", "preprocess.categorical"];
/** A field in backticks, perhaps with the value that is advised for it. */
const FIELD = /`(?<field>[^`]+)`(?: to '(?<value>\w+)')?/;
const QUOTED = /(?<!\w)(?:'[^']*'|"[^"]*")/;
const ROW = /\b(?<noun>[Rr]ow) (?<row>\d+)(?: \(row (?<sheetRow>\d+) in a spreadsheet\))?/;
const MENTION = new RegExp([FIELD, QUOTED, ROW].map(({ source }) => source).join("|"), "g");
/** The service counts the rows of data from 0. A spreadsheet counts from 1, and begins with the header. */
const FIRST_ROW = 2;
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
  const caption = controlOf(field)?.closest(".field").firstElementChild;
  const label = TYPES.includes(field) ? "Type" : caption?.textContent.trim();
  if (!label || value === undefined) return label;
  const chosen = optionText(field, value);
  return chosen && `${label}: ${chosen}`;
}

function controlOf(field) {
  return controlNames(field).map((name) => CONTROLS.get(name)).find(Boolean);
}

function optionText(field, value) {
  const control = controlOf(field);
  const wanted = value === control?.dataset.default ? "" : value;
  return [...(control?.options ?? [])].find((option) => option.value === wanted)?.text;
}

export function inWords(message) {
  const parts = [];
  let end = 0;
  let countsRows = false;
  let needsJson = false;
  for (const { 0: text, groups, index } of message.matchAll(MENTION)) {
    const { field, value, noun, row, sheetRow } = groups;
    parts.push(message.slice(end, index));
    end = index + text.length;
    if (field) parts.push(...settingInWords(field, value));
    else parts.push(row ? `${noun} ${sheetRow ?? Number(row) + FIRST_ROW}` : text);
    countsRows ||= Boolean(row && !sheetRow);
    needsJson ||= SPEC_FIELDS.includes(field) && !labelOf(field);
  }
  parts.push(message.slice(end));
  if (countsRows) parts.push(" The header counts as row 1.");
  if (needsJson) parts.push(` The training form takes this under “${labelOf("spec")}”.`);
  return parts;
}

function settingInWords(field, value) {
  const label = labelOf(field);
  const name = label ? `“${label}”` : element("code", {}, field);
  return value ? [name, ` to “${optionText(field, value) ?? value}”`] : [name];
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
