// All models, side by side.

import { getAll, getPage } from "../common/api.js";
import { setUpComparison } from "./comparison.js";
import { badge, element, fill, link, note, showView } from "../common/dom.js";
import {
  KINDS,
  ROW_SETS,
  count,
  datasetName,
  judgedOn,
  metricName,
  modelName,
  number,
  sentenceCase,
  time,
} from "../common/format.js";
import { inWords, isWarning } from "../common/messages.js";
import { table } from "../common/table.js";
import { failureOf } from "../common/work.js";

const SCORES = { classification: "auc", regression: "r2" };
const UNTRAINED = ["failed", "cancelled"];

export async function showModels() {
  const [{ items, nextPage }, aliases, datasets] = await Promise.all([
    getPage("models").then(withoutUntrained),
    getAll("aliases"),
    getAll("datasets"),
  ]);
  const view = showView("models", "Models");
  const name = (model) => [
    link(`#/models/${model.id}`, modelName(model)),
    aliases.filter((alias) => alias.model === model.id).map((alias) => badge(`@${alias.alias}`)),
  ];
  function source(model) {
    const dataset = datasets.find(({ id }) => id === model.dataset);
    if (dataset) return link(`#/datasets/${dataset.id}`, datasetName(dataset));
    return note(model.dataset ? "Deleted" : "Imported");
  }
  const columns = [
    { title: "Model", cell: name },
    { title: "Target", cell: (model) => model.target },
    { title: "Kind", cell: (model) => KINDS[model.kind] ?? "–" },
    { title: "Dataset", cell: source },
    { title: "Score", cell: score },
    { title: "Scored on", cell: scoredOn },
    { title: "Warnings", numeric: true, cell: (model) => number(model.warnings.filter(isWarning).length || null) },
    { title: "Trained", numeric: true, cell: (model) => time(model.created_at) },
  ];
  const none = element("p", {}, "There are none yet. ", link("#/", "Start with a table"), ".");
  fill(view.list, items.length > 0 ? table("Models", columns, items, { shown: 15, nextPage }) : none);
  await listUntrained(view);
  const ready = await getAll("models", { status: "ready" });
  if (ready.length < 2) return;
  setUpComparison(view.comparison, ready, datasets.filter(({ status }) => status === "ready"));
  view.comparison.hidden = false;
}

async function withoutUntrained({ items, nextPage }) {
  const kept = items.filter(({ status }) => !UNTRAINED.includes(status));
  const next = nextPage && (() => nextPage().then(withoutUntrained));
  return kept.length === 0 && next ? next() : { items: kept, nextPage: next };
}

/** They are not versions, but whoever left the form must be able to learn what became of the request. */
async function listUntrained(view) {
  const requests = (await Promise.all(UNTRAINED.map((status) => getAll("models", { status })))).flat();
  const columns = [
    { title: "Request", cell: (one) => link(`#/models/${one.id}`, one.name ?? one.id) },
    { title: "Cause", cell: (one) => element("p", {}, inWords(failureOf(one).message)) },
    { title: "Made", cell: (one) => time(one.created_at) },
  ];
  requests.sort((a, b) => b.created_at.localeCompare(a.created_at));
  fill(view.nUntrained, `${count(requests.length, "request")} made no model`);
  fill(view.causes, table("Requests that made no model", columns, requests, { shown: 5 }));
  view.untrained.hidden = requests.length === 0;
}

function scoredOn(model) {
  return model.metrics ? ROW_SETS[judgedOn(model)] : note(sentenceCase(model.status));
}

function score(model) {
  if (!model.metrics) return "–";
  const name = SCORES[model.task];
  return [note(`${metricName(name)} `), number(model.metrics[judgedOn(model)][name])];
}
