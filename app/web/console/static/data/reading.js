// How a dataset was read, and reading its file again in another way.

import { call, get, unlessRefused } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, fromTemplate, slots } from "../common/dom.js";
import { finder } from "../common/finding.js";
import { datasetName, number } from "../common/format.js";
import { setValues, valuesOf } from "../common/forms.js";
import { labelOf } from "../common/messages.js";
import { table } from "../common/table.js";
import { begin, failureOf, follow } from "../common/work.js";

/** Returns `{isChanged(), apply()}`. The second resolves to the new dataset. */
export function setUpReading(form, dataset) {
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
  const request = () => ({ method: "POST", path: "datasets", json: { from: dataset.id, ...changes() } });
  if (dataset.status === "ready") {
    fill(view.readAs, readAsWords(dataset.read_as));
    fill(view.columns, columnsTable(dataset.columns, corrected));
    view.detect.hidden = Object.keys(earlierTypes).length === 0;
    form.addEventListener("input", () => (view.again.hidden = !isChanged()));
  }
  mirrorAsCurl(form, request);
  return { isChanged, apply: () => readAgain(form, dataset, request()) };
}

async function readAgain(form, dataset, request) {
  const hasModels = (await get(`models?dataset=${dataset.id}&limit=1`)).items.length > 0;
  const json = { ...request.json, ...(hasModels && { name: nextName(datasetName(dataset)) }) };
  const again = await follow(slots(form).progress, `datasets/${await begin(form, { ...request, json })}`);
  const discard = ({ id }) => call({ method: "DELETE", path: `datasets/${id}` }).catch(unlessRefused);
  if (again.status !== "ready") {
    await discard(again);
    throw failureOf(again);
  }
  if (!hasModels) await discard(dataset);
  return again;
}

/** Both stay in the list, and must be told apart there. */
function nextName(name) {
  const [, stem, count = 1] = name.match(/^(.*?)(?: \(reading (\d+)\))?$/s);
  return `${stem.slice(0, 200)} (reading ${Number(count) + 1})`;
}

function columnsTable(all, corrected) {
  const columns = [
    { title: "Column", cell: (column) => column.name },
    { title: "Type", cell: (column) => typeChoice(column, corrected) },
    { title: "Missing", numeric: true, cell: (column) => number(column.n_missing) },
    { title: "Distinct", numeric: true, cell: (column) => number(column.n_unique) },
    { title: "Values", cell: (column) => element("span", { class: "note clipped" }, valuesInBrief(column)) },
  ];
  const listed = (some) => table("Columns", columns, some, { shown: 12 });
  const slot = element("div", {}, listed(all));
  const onFound = (matches) => fill(slot, listed(all.filter((column) => matches(column.name))));
  return [finder("Find a column", all.length, onFound), slot];
}

function typeChoice(column, corrected) {
  const select = fromTemplate("column-type").querySelector("select");
  const mark = () => select.classList.toggle("changed", corrected.has(column.name));
  select.value = corrected.get(column.name) ?? column.type;
  select.disabled = document.body.dataset.role !== "write";
  select.setAttribute("aria-label", `Type of ${column.name}`);
  select.addEventListener("input", () => {
    if (select.value === column.type) corrected.delete(column.name);
    else corrected.set(column.name, select.value);
    mark();
  });
  mark();
  return select;
}

function valuesInBrief({ type, min, max, top_levels: levels, spelling }) {
  if (type === "numeric") return min === max ? number(min) : number([min, max]);
  if (type === "datetime" && min) return `${min.slice(0, 10)} to ${max.slice(0, 10)}`;
  if (spelling.order) return spelling.order.slice(0, 20).join(", ");
  return (levels ?? []).map(({ level }) => level).join(", ");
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
