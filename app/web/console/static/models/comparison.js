// The paired test between two models.

import { call } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, option } from "../common/dom.js";
import { ROW_SETS, count, datasetInFull, judgedOn, metricName, modelName, number, pValue } from "../common/format.js";
import { answerOnSubmit } from "../common/forms.js";
import { warningList } from "../common/messages.js";

const METRICS = {
  classification: ["auc", "log_loss", "accuracy", "f1", "brier"],
  regression: ["mse", "rmse", "mae", "r2"],
};

export function setUpComparison(form, models, datasets) {
  const [first, second, metric, dataset] = form.querySelectorAll("select");
  for (const select of [first, second]) fill(select, models.map((model) => option(modelName(model))));
  const [newest] = models;
  const comparable = (model) => model !== newest && model.target === newest.target;
  second.selectedIndex = Math.max(1, models.findIndex(comparable));
  const offerMetrics = () =>
    fill(metric, METRICS[models[first.selectedIndex].task].map((name) => option(name, metricName(name))));
  first.addEventListener("input", offerMetrics);
  offerMetrics();

  let choices = [];
  function offerRows() {
    const chosen = dataset.value;
    choices = rowChoices([first, second].map((select) => models[select.selectedIndex]), datasets);
    fill(dataset, choices.map(({ words, rows }) => option(rows.dataset ?? "", words)));
    if (chosen) dataset.value = chosen;
  }
  for (const select of [first, second]) select.addEventListener("input", offerRows);
  offerRows();

  const request = () => ({
    method: "POST",
    path: "compare",
    json: { models: [first.value, second.value], metric: metric.value, ...choices[dataset.selectedIndex].rows },
  });
  mirrorAsCurl(form, request);
  answerOnSubmit(form, async () => {
    const asked = request();
    return answer(asked.json.models, await call(asked));
  });
}

/** Each is `{words, rows}`, where `rows` is part of the request. The likeliest comes first. */
function rowChoices(pair, datasets) {
  const [one, other] = pair.map((model) => datasets.find(({ id }) => id === model.dataset)?.sha256 ?? model.dataset);
  const own = { words: "Their own held-out rows", rows: {} };
  const heldOut = datasets.flatMap((dataset) =>
    pair.filter((model) => model.dataset === dataset.id && judgedOn(model) !== "train").map((holder) => ({
      words: `Held-out rows of ${modelName(holder)}, if new to the other`,
      rows: { on: pair.map((model) => (model === holder ? judgedOn(holder) : dataset.id)) },
    })),
  );
  const files = datasets.map((dataset) => ({ words: datasetInFull(dataset), rows: { dataset: dataset.id } }));
  return one === other ? [own, ...heldOut, ...files] : [...heldOut, own, ...files];
}

function answer(names, { models, better, metric, values, difference, ci, p_value: p, n, on, warnings }) {
  const unfair = warnings.some(({ code }) => code === "training_rows");
  const verdict = better ? `${names[models.indexOf(better)]} is better` : "No clear difference";
  const scores = names.map((name, place) => `${number(values[place], 4)} for ${name}`).join(" and ");
  const rows = count(n, on in ROW_SETS ? `${ROW_SETS[on].toLowerCase()} row` : "row");
  const doubt = ci && !unfair ? ` (95% interval ${number(ci)}; p-value ${pValue(p)})` : "";
  const heading = element("p", {}, element("strong", {}, unfair ? "These two cannot be compared fairly" : verdict));
  if (n === 0) return [heading, warningList(warnings)];
  return [
    heading,
    warningList(warnings),
    element("p", {}, `${metricName(metric)} is ${scores}, on ${rows}.`),
    element("p", {}, `The difference is ${number(difference)}${doubt}.`),
  ];
}
