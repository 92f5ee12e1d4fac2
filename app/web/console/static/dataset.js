// A dataset: how it was read, its first rows and its plots.

import { get } from "./api.js";
import { mirrorAsCurl } from "./curl.js";
import { element, fill, fromTemplate, note, showView, slots, warningList } from "./dom.js";
import { count, number } from "./format.js";
import { onSubmit, valuesOf } from "./forms.js";
import { showPlots } from "./plots.js";
import { table } from "./table.js";
import { setUpTraining } from "./training.js";
import { createAndOpen, whenReady } from "./work.js";

const PREVIEW_ROWS = 8;
const PREVIEW_COLUMNS = 100;

export async function showDataset(id) {
  const titleOf = (dataset) => dataset.name ?? "Unnamed dataset";
  const dataset = await whenReady("datasets", id, titleOf);
  if (!dataset) return;
  const rows = await get(`datasets/${id}/rows?limit=${PREVIEW_ROWS}`);
  const view = showView("dataset", titleOf(dataset));
  fill(view.facts, [count(dataset.n_rows, "row"), count(dataset.columns.length, "column"), dataset.id].join(" · "));
  fill(view.warnings, warningList(dataset.warnings));
  fill(view.rows, preview(dataset, rows.items));
  setUpReading(view.reading, dataset);
  setUpTraining(view.training, dataset);
  await showPlots(view.plots, `datasets/${id}`, plotsOf(dataset));
}

function plotsOf(dataset) {
  const plots = [{ name: "histograms", title: "Distributions" }];
  const numeric = dataset.columns.filter((column) => column.type === "numeric");
  return numeric.length < 2 ? plots : [...plots, { name: "correlations", title: "Correlations" }];
}

function preview(dataset, rows) {
  const columns = dataset.columns.slice(0, PREVIEW_COLUMNS).map(({ name, type }) => ({
    title: name,
    numeric: type === "numeric",
    cell: (row) => (row[name] == null ? note("–") : String(row[name])),
  }));
  const cut = dataset.columns.length > PREVIEW_COLUMNS;
  return [table("First rows", columns, rows), cut && note(`The first ${PREVIEW_COLUMNS} columns are shown.`)];
}

function setUpReading(form, dataset) {
  const view = slots(form);
  const corrected = new Map();
  const columns = [
    { title: "Column", cell: (column) => column.name },
    { title: "Type", cell: (column) => typeChoice(column, corrected) },
    { title: "Missing", numeric: true, cell: (column) => number(column.n_missing) },
    { title: "Distinct", numeric: true, cell: (column) => number(column.n_unique) },
    { title: "Values", cell: (column) => element("span", { class: "note clipped" }, valuesInBrief(column)) },
  ];
  fill(view.readAs, readAsWords(dataset.read_as));
  fill(view.columns, table("Columns", columns, dataset.columns, { shown: 12 }));

  function request() {
    // New `types` replace the earlier ones, so earlier corrections are sent again.
    const types = corrected.size > 0 && { types: { ...dataset.read_as.types, ...Object.fromEntries(corrected) } };
    return { method: "POST", path: "datasets", json: { from: dataset.id, ...valuesOf(form), ...types } };
  }

  form.addEventListener("input", () => (view.again.hidden = Object.keys(request().json).length === 1));
  mirrorAsCurl(form, request);
  onSubmit(form, () => createAndOpen(form, request()));
}

function typeChoice(column, corrected) {
  const select = fromTemplate("column-type").querySelector("select");
  select.value = column.type;
  select.setAttribute("aria-label", `Type of ${column.name}`);
  select.addEventListener("input", () => {
    if (select.value === column.type) corrected.delete(column.name);
    else corrected.set(column.name, select.value);
    select.classList.toggle("changed", corrected.has(column.name));
  });
  return select;
}

function valuesInBrief({ type, min, max, top_levels: levels }) {
  if (type === "numeric") return min === max ? number(min) : number([min, max]);
  if (type === "datetime" && min) return `${min.slice(0, 10)} to ${max.slice(0, 10)}`;
  return (levels ?? []).map(({ level }) => level).join(", ");
}

function readAsWords(options) {
  const isPlain = (value) => value != null && typeof value !== "object" && value !== 0;
  return Object.entries(options)
    .filter(([name, value]) => isPlain(value) && (value !== false || name === "header"))
    .map(([name, value]) => {
      const shown = value === "\t" ? "tab" : String(value);
      return element("span", { class: "setting" }, `${name.replaceAll("_", " ")} `, element("code", {}, shown));
    });
}
