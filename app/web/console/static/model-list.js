// All models, side by side.

import { get, getPage } from "./api.js";
import { setUpComparison } from "./comparison.js";
import { badge, element, fill, note, showView } from "./dom.js";
import { ROW_SETS, judgedOn, metricName, modelName, number, sentenceCase, time } from "./format.js";
import { table } from "./table.js";

const SCORES = { classification: ["auc", "accuracy"], regression: ["r2", "rmse"] };

export async function showModels() {
  const [{ items, nextPage }, aliases, ready] = await Promise.all([
    getPage("models"),
    get("aliases?limit=1000"),
    get("models?status=ready&limit=200"),
  ]);
  const view = showView("models", "Models");
  const name = (model) => [
    element("a", { href: `#/models/${model.id}` }, modelName(model)),
    aliases.items.filter((alias) => alias.model === model.id).map((alias) => badge(`@${alias.alias}`)),
  ];
  const columns = [
    { title: "Model", cell: name },
    { title: "Score", cell: (model) => score(model, 0) },
    { title: "Second score", cell: (model) => score(model, 1) },
    { title: "Scored on", cell: scoredOn },
    { title: "Warnings", numeric: true, cell: (model) => number(model.warnings.length || null) },
    { title: "Trained", numeric: true, cell: (model) => time(model.created_at) },
  ];
  const none = element("p", {}, "There are none yet. ", element("a", { href: "#/" }, "Start with a table"), ".");
  fill(view.list, items.length > 0 ? table("Models", columns, items, { shown: 15, nextPage }) : none);
  if (ready.items.length > 1) setUpComparison(view.comparison, ready.items);
  else view.comparison.remove();
}

function scoredOn(model) {
  return model.metrics ? ROW_SETS[judgedOn(model)] : note(sentenceCase(model.status));
}

function score(model, place) {
  if (!model.metrics) return "–";
  const name = SCORES[model.task][place];
  return [note(`${metricName(name)} `), number(model.metrics[judgedOn(model)][name])];
}
