// A model's metrics, as figures and as a table.

import { element, note } from "../common/dom.js";
import { ROW_SETS, judgedOn, metricName, number, percent } from "../common/format.js";
import { table } from "../common/table.js";

export const HEADLINES = {
  classification: { auc: number, accuracy: percent, f1: number, log_loss: number },
  regression: { r2: number, rmse: number, mae: number },
};

export function headlineFigures(model) {
  const rows = judgedOn(model);
  const { [rows]: metrics, baseline } = model.metrics;
  const scale = model.task === "regression" && model.spec.target.startsWith("log(") ? ", log scale" : "";
  const weighted = model.spec.weight ? ", weighted" : "";
  return [
    Object.entries(HEADLINES[model.task]).map(([name, format]) =>
      figure(metricName(name) + scale + weighted, format(metrics[name]), `Baseline ${format(baseline[name])}`),
    ),
    figure("Rows scored", number(metrics.n), rows === "train" ? "None held out" : ROW_SETS[rows]),
  ];
}

function figure(name, value, remark) {
  const parts = [element("dt", {}, name), element("dd", {}, value), element("dd", {}, note(remark))];
  return element("div", { class: "card" }, parts);
}

/** `titles` names the sets of `metrics`, to which the baseline is added. */
export function metricsTable(metrics, titles = ROW_SETS) {
  const sets = Object.entries({ ...titles, baseline: "Baseline" }).filter(([rows]) => metrics[rows]);
  const columns = sets.map(([rows, title]) => ({ title, numeric: true, cell: (name) => number(metrics[rows][name]) }));
  const names = Object.keys(metrics[sets[0][0]]).filter((name) => name !== "per_class");
  return table("Metrics", [{ title: "Metric", cell: metricName }, ...columns], names, { shown: 8 });
}
