// How a dataset was read, and reading its file again in another way.

import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, fromTemplate, note, slots } from "../common/dom.js";
import { finder } from "../common/finding.js";
import { datasetName, number } from "../common/format.js";
import { linesOf, setValues, valuesOf } from "../common/forms.js";
import { labelOf } from "../common/messages.js";
import { table } from "../common/table.js";
import { completed } from "../common/work.js";

const BRIEF_LETTERS = 28;

/** Returns `{isChanged(), options(), apply()}`. The last resolves to the new dataset. */
export function setUpReading(form, dataset, hasModels) {
  const view = slots(form);
  const { types: earlierTypes = {}, ...given } = dataset.options;
  setValues(form, given);
  const shown = valuesOf(form);
  const corrected = new Map();
  const detect = view.detect?.querySelector("input");

  /** What is left out stays as it was, so an option that has been cleared is sent as null. */
  function changes() {
    const now = valuesOf(form);
    const differs = (name) => JSON.stringify(now[name]) !== JSON.stringify(shown[name]);
    const options = Object.keys({ ...shown, ...now }).filter(differs).map((name) => [name, now[name] ?? null]);
    const types = { ...(detect?.checked ? {} : earlierTypes), ...Object.fromEntries(corrected) };
    return { ...Object.fromEntries(options), ...((corrected.size > 0 || detect?.checked) && { types }) };
  }

  const isChanged = () => Object.keys(changes()).length > 0;
  const options = () => ({ ...changes(), replace: true, ...(hasModels && { name: nextName(datasetName(dataset)) }) });
  const request = () => ({ method: "POST", path: "datasets", json: { from: dataset.id, ...options() } });
  if (dataset.status === "ready") {
    fill(view.readAs, readAsWords(dataset.read_as));
    fill(view.columns, columnsTable(dataset, (column) => typeChoice(column, corrected, view.orders)));
    // What was made by appending has no one file to read again.
    view.options.hidden = view.curl.hidden = Boolean(dataset.append_to);
    view.detect.hidden = Object.keys(earlierTypes).length === 0;
    form.addEventListener("input", () => (view.again.hidden = !isChanged()));
  }
  mirrorAsCurl(form, request);
  return { isChanged, options, apply: () => completed(form, request(), "datasets") };
}

/** Both stay in the list, and must be told apart there. */
function nextName(name) {
  const [, stem, count = 1] = name.match(/^(.*?)(?: \(reading (\d+)\))?$/s);
  return `${stem.slice(0, 200)} (reading ${Number(count) + 1})`;
}

function columnsTable({ columns: all, append_to: appended }, choiceFor) {
  const isFixed = appended || document.body.dataset.role !== "write";
  // A column keeps its control, and so what was chosen in it, when a search lists it anew.
  const choices = new Map();
  function choice(column) {
    if (!choices.has(column)) choices.set(column, isFixed ? typeOf(column) : choiceFor(column));
    return choices.get(column);
  }
  const columns = [
    { title: "Column", cell: (column) => column.name },
    { title: "Type", cell: choice },
    { title: "Missing", numeric: true, cell: (column) => number(column.n_missing) },
    { title: "Distinct", numeric: true, cell: (column) => number(column.n_unique) },
    { title: "Values", cell: (column) => note(valuesInBrief(column)) },
  ];
  const listed = (some) => table("Columns", columns, some, { shown: 12 });
  const slot = element("div", {}, listed(all));
  const onFound = (matches) => fill(slot, listed(all.filter((column) => matches(column.name))));
  return [finder("Find a column", all.length, onFound), slot];
}

function typeOf(column) {
  return column.spelling.order ? "ordered" : column.type;
}

/** `corrected` gets the type, or the levels in order. Those are typed in a field that goes in `orders`. */
function typeChoice(column, corrected, orders) {
  const select = fromTemplate("column-type").querySelector("select");
  const order = fromTemplate("level-order").firstElementChild;
  const levels = order.querySelector("textarea");
  fill(slots(order).label, `Order of ${column.name}`);
  levels.value = (column.spelling.order ?? column.top_levels?.map(({ level }) => level) ?? []).join("\n");
  select.value = typeOf(column);
  select.setAttribute("aria-label", `Type of ${column.name}`);
  const stated = () => (select.value === "ordered" ? linesOf(levels.value) : select.value);
  const asRead = JSON.stringify(stated());

  function update() {
    if (JSON.stringify(stated()) === asRead) corrected.delete(column.name);
    else corrected.set(column.name, stated());
    select.classList.toggle("changed", corrected.has(column.name));
    if (select.value !== "ordered") order.remove();
    else if (!order.parentElement) orders.append(order);
  }

  for (const control of [select, levels]) control.addEventListener("input", update);
  select.addEventListener("input", () => order.scrollIntoView({ block: "nearest" }));
  update();
  return select;
}

function valuesInBrief({ type, min, max, top_levels: levels, spelling }) {
  if (type === "numeric") return min === max ? number(min) : number([min, max]);
  if (type === "datetime" && min) return `${min.slice(0, 10)} to ${max.slice(0, 10)}`;
  const listed = (spelling.order ?? levels?.map(({ level }) => level) ?? []).join(", ");
  return listed.length > BRIEF_LETTERS ? `${listed.slice(0, BRIEF_LETTERS)}…` : listed;
}

function readAsWords(options) {
  const isPlain = (value) => value != null && typeof value !== "object" && value !== 0;
  return Object.entries(options)
    .filter(([name, value]) => isPlain(value) && (value !== false || name === "header"))
    .map(([name, value]) => {
      const shown = value === "\t" ? "tab" : String(value);
      return element("span", { class: "setting" }, `${labelOf(name) ?? name} `, element("code", {}, shown));
    });
}
