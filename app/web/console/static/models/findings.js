// The result of an analysis: its warnings, its table and its plot.

import { get } from "../common/api.js";
import { badge, element, fill, isPhone, note, paragraph } from "../common/dom.js";
import { ROW_SETS, metricName, number, percent, ratio } from "../common/format.js";
import { warningList } from "../common/messages.js";
import { showPlots } from "../common/plots.js";
import { table } from "../common/table.js";
import { HEADLINES, metricsTable } from "./metrics.js";

const TABLES = { evaluation: evaluationTable, drift: driftTable, segments: segmentsTable };
const SHOWN_LEVELS = 5;

export function rowsOf(model, result) {
  if (result.type === "segments") return result.items.reduce((sum, { metrics }) => sum + metrics.n, 0);
  return result.n_rows ?? result.metrics?.n ?? model.fit.n_rows;
}

export async function showResult(slot, model, { id, type, result }) {
  const plot = element("div", { class: "plots" });
  fill(slot, warningList(result.warnings ?? []), TABLES[type]?.(result, model), plot);
  if (type === "evaluation") return;
  const { items } = await get(`models/${model.id}/plots?analysis=${id}`);
  const own = items.find(({ name }) => name === type.replaceAll("_", "-"));
  await showPlots(plot, `models/${model.id}`, [{ ...own, query: { analysis: id } }]);
}

/** Rows that it has seen are told by a warning. */
function evaluationTable(result) {
  const unknown = "Its training rows are not on this server, so it is not known whether it was fitted to any of these.";
  const seen = { 0: "It was fitted to none of these rows.", null: unknown }[result.n_seen ?? null];
  return [metricsTable(result, { metrics: "Model" }), note(seen)];
}

function driftTable({ inputs }) {
  const names = inputs.filter(({ shifted }) => shifted).map(({ name }) => name);
  // A stored analysis may have no verdicts.
  const none = inputs.some(({ shifted }) => shifted != null)
    ? "No input has made a large shift that chance does not explain."
    : "Run it again to have the shifts tested against chance.";
  const columns = [
    { title: "Input", cell: (input) => [input.name, input.shifted && badge("shifted")] },
    { title: "PSI", numeric: true, cell: (input) => number(input.psi, 2) },
    { title: "From training to these rows", cell: (input) => changesOf(input).map((words) => paragraph(words)) },
  ];
  return [
    paragraph(names.length > 0 ? `Shifted far, and beyond chance: ${names.join(", ")}.` : none),
    table("Drift", columns, inputs.toSorted((a, b) => b.psi - a.psi), { shown: 10 }),
  ];
}

function changesOf(input) {
  const { largest_change: change, new_levels: levels, training_missing_rate: wasMissing } = input;
  const moved = (what, before, after) => `${what}: from ${percent(before)} to ${percent(after)}`;
  const named = levels.slice(0, SHOWN_LEVELS).join(", ") + (levels.length > SHOWN_LEVELS ? ", …" : "");
  return [
    change && moved(change.values, change.training_share, change.share),
    input.missing_rate !== wasMissing && moved("missing", wasMissing, input.missing_rate),
    levels.length > 0 && moved(`new levels (${named})`, 0, input.new_level_rate),
  ].filter(Boolean);
}

function segmentsTable({ by, on, items, overall }, model) {
  const figure = (title, order, format = number) => ({
    title,
    numeric: true,
    order,
    cell: (one) => format(order(one)),
  });
  const interval = (title, field, format) => ({
    title,
    numeric: true,
    cell: (one) => one[field]?.map((end) => format(end)).join(" to ") ?? "–",
  });
  const name = (one) => (one === overall ? "Overall" : String(one.segment ?? "(missing)"));
  const mean = model.classes ? percent : number;
  const means = [
    figure("Actual", (one) => one.mean_actual, mean),
    figure("Predicted", (one) => one.mean_predicted, mean),
  ];
  const rates = [
    figure("Called positive", (one) => one.positive_rate, percent),
    interval("Rate’s 95% interval", "positive_rate_ci", percent),
    figure("Ratio to the highest", (one) => one.positive_ratio, ratio),
    interval("Ratio’s 95% interval", "positive_ratio_ci", ratio),
  ];
  const metrics = Object.entries({ n: number, ...HEADLINES[model.task] });
  const columns = [
    { title: by, cell: name, order: (one) => items.indexOf(one) },
    ...metrics.map(([metric, format]) => figure(metricName(metric), (one) => one.metrics[metric], format)),
    ...(model.classes?.length > 2 ? [] : means),
    ...(items.some((one) => one.positive_rate != null) ? rates : []),
  ];
  const rows = on in ROW_SETS && `On the ${ROW_SETS[on].toLowerCase()} rows. `;
  const remark = note(rows, "Choose a heading to sort by it.");
  return [remark, table("Segments", columns, items, { shown: isPhone() ? 3 : 10, total: overall })];
}
