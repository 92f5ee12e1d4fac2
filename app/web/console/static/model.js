// A model's page.

import { aliasesOf, setUpAliases } from "./aliases.js";
import { get, unlessRefused } from "./api.js";
import { curlBox } from "./curl.js";
import { setUpDecisions } from "./decisions.js";
import { fill, showView, warningList } from "./dom.js";
import { count, modelName, number } from "./format.js";
import { onSubmit } from "./forms.js";
import { download, showPlots } from "./plots.js";
import { setUpPrediction } from "./prediction.js";
import { headlineFigures, metricsTable, termsOf } from "./results.js";
import { whenReady } from "./work.js";

const LINEAR_KINDS = { squared: "Linear regression", logistic: "Logistic regression" };

export async function showModel(ref) {
  const model = await whenReady("models", ref, modelName);
  if (!model) return;
  const path = `models/${model.id}`;
  const [plots, aliases, rows] = await Promise.all([
    get(`${path}/plots`),
    aliasesOf(model),
    model.dataset && get(`datasets/${model.dataset}/rows?limit=1`).catch(unlessRefused),
  ]);
  const view = showView("model", modelName(model));
  fill(view.facts, facts(model, JSON.parse(view.facts.dataset.kinds)).join(" · "));
  fill(view.figures, headlineFigures(model));
  fill(view.warnings, warningList(model.warnings));
  fill(view.metrics, metricsTable(model));
  fill(view.terms, termsOf(model));
  fill(view.spec, JSON.stringify(model.spec, null, 2));
  curlBox(view.specCurl)({ method: "POST", path: "models", json: model.spec });
  view.dataset.href = `#/datasets/${model.dataset}`;
  view.dataset.hidden = !rows;
  onSubmit(view.report, () => download(`${path}/report`, `${modelName(model).replace(":", "-")}-report.html`));

  // The matrix that follows the slider takes the place of the picture.
  const pictures = plots.items.filter((plot) => plot.name !== "confusion-matrix");
  if (pictures.length < plots.items.length) setUpDecisions(view.decisions, model);
  else view.decisions.remove();
  setUpPrediction(view.prediction, model, rows?.items[0]);
  setUpAliases(view.alias, model, aliases);
  const isEffect = (plot) => plot.name.startsWith("effect");
  await showPlots(view.effects, path, pictures.filter(isEffect));
  await showPlots(view.plots, path, pictures.filter((plot) => !isEffect(plot)));
}

function facts({ spec, fit, inputs, ...model }, kinds) {
  const loss = model.loss ?? spec.model.loss;
  const kind = kinds[model.kind ?? spec.model.type] ?? LINEAR_KINDS[loss] ?? `Linear model (${loss} loss)`;
  const penalty = fit.lambda ? [`${spec.penalty.type.replace("_", " ")}, lambda ${number(fit.lambda)}`] : [];
  const sizes = [count(inputs.length, "input"), count(fit.n_rows, "training row")];
  return [`${kind} of “${spec.target}”`, ...sizes, ...penalty];
}
