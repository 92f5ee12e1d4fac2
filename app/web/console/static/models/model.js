// A model's page.

import { get, unlessRefused } from "../common/api.js";
import { curlBox } from "../common/curl.js";
import { fill, showView } from "../common/dom.js";
import { KINDS, count, modelName, number } from "../common/format.js";
import { onSubmit, valuesOf } from "../common/forms.js";
import { inWords, warningList } from "../common/messages.js";
import { download, showPlots } from "../common/plots.js";
import { failureOf, setUpDeletion, whenEnded } from "../common/work.js";
import { aliasesOf, setUpAliases } from "./aliases.js";
import { setUpAnalyses } from "./analyses.js";
import { setUpDecisions } from "./decisions.js";
import { setUpPrediction } from "./prediction.js";
import { headlineFigures, metricsTable, termsOf } from "./results.js";
import { setUpScoring } from "./scoring.js";

const LINEAR_KINDS = { squared: "Linear regression", logistic: "Logistic regression" };
const WRITTEN_AS_SQL = ["linear", "additive", "tree"];

export async function showModel(ref) {
  const model = await whenEnded("models", ref, modelName);
  if (model.status !== "ready") return fill(showPage("untrained", model).cause, inWords(failureOf(model).message));
  const path = `models/${model.id}`;
  const [plots, aliases, analyses, rows] = await Promise.all([
    get(`${path}/plots`),
    aliasesOf(model),
    get(`${path}/analyses?limit=1`),
    model.dataset && get(`datasets/${model.dataset}/rows?limit=1`).catch(unlessRefused),
  ]);
  const view = showPage("model", model);
  view.another.hidden = !rows;
  fill(view.facts, facts(model).join(" · "));
  fill(view.figures, headlineFigures(model));
  fill(view.warnings, warningList(model.warnings));
  fill(view.metrics, metricsTable(model.metrics));
  fill(view.terms, termsOf(model));
  fill(view.spec, JSON.stringify(model.spec, null, 2));
  curlBox(view.specCurl)({ method: "POST", path: "models", json: model.spec });
  setUpDownloads(view, model);
  setUpAliases(view.alias, model, aliases);
  setUpAnalyses(view.analysis, model, Object.keys(rows?.items[0] ?? {}), analyses.items[0]);

  // The matrix that follows the slider takes the place of the picture.
  const pictures = plots.items.filter((plot) => plot.name !== "confusion-matrix");
  if (pictures.length === plots.items.length) view.decisions.remove();
  setUpPredicting(view, model, rows?.items[0]);
  const isEffect = (plot) => plot.name.startsWith("effect");
  await showPlots(view.effects, path, pictures.filter(isEffect));
  await showPlots(view.plots, path, pictures.filter((plot) => !isEffect(plot)));
}

function showPage(template, model) {
  const view = showView(template, modelName(model));
  view.another.href = `#/datasets/${model.dataset}?like=${model.id}`;
  const question = `Delete ${modelName(model)} and its analyses? It will stop predicting.`;
  setUpDeletion(view.deletion, `models/${model.id}`, question, "#/models");
  return view;
}

/** The slider's threshold holds for both ways to predict. */
function setUpPredicting(view, model, example) {
  const forms = [view.prediction, view.scoring];
  let options = {};
  for (const form of forms) form.elements.interval.closest(".field").hidden = model.task !== "regression";
  setUpPrediction(view.prediction, model, () => options, example);
  setUpScoring(view.scoring, model, () => options);
  if (!view.decisions.isConnected) return;
  setUpDecisions(view.decisions, model, (threshold) => {
    options = { threshold };
    for (const form of forms) form.dispatchEvent(new Event("input"));
  });
}

function setUpDownloads(view, model) {
  const path = `models/${model.id}`;
  const stem = modelName(model).replace(":", "-");
  const files = { report: [`${path}/report`, `${stem}-report.html`], json: [`${path}/export`, `${stem}.json`] };
  onSubmit(view.downloads, (button) => download(...files[button.value]));
  view.sql.hidden = !WRITTEN_AS_SQL.includes(model.kind);
  const query = () => new URLSearchParams({ format: "sql", ...valuesOf(view.sql) });
  onSubmit(view.sql, () => download(`${path}/export?${query()}`, `${stem}.sql`));
}

function facts(model) {
  const { spec, fit, inputs, loss } = model;
  const linear = LINEAR_KINDS[loss] ?? `Linear model (${loss} loss)`;
  const kind = model.kind === "linear" ? linear : KINDS[model.kind];
  const penalty = fit.lambda ? [`${spec.penalty.type.replace("_", " ")}, lambda ${number(fit.lambda)}`] : [];
  const sizes = [count(inputs.length, "input"), count(fit.n_rows, "training row")];
  return [`${kind} of “${spec.target}”`, ...sizes, ...penalty];
}
