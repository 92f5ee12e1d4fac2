// Judge it: how well the model does on rows that it was not fitted to.

import { fill, option } from "../common/dom.js";
import { warningList } from "../common/messages.js";
import { showSomePlots } from "../common/plots.js";
import { challengeInWords } from "../live/challenge.js";
import { setUpAnalyses } from "../models/analyses.js";
import { setUpDecisions } from "../models/decisions.js";
import { headlineFigures, metricsTable } from "../models/metrics.js";
import { isForReading } from "./read.js";

export async function showJudging(view, { model, plots, example = {}, threshold }) {
  fill(view.figures, headlineFigures(model));
  fill(view.warnings, warningList(model.warnings));
  fill(view.metrics, metricsTable(model.metrics));

  // The matrix that follows the threshold takes the place of the picture.
  const isMatrix = (plot) => plot.name === "confusion-matrix";
  if (plots.some(isMatrix)) setUpDecisions(view.decisions, model, threshold);
  else view.decisions.remove();

  // These analyses need the training rows.
  const { by } = view.analysis.elements;
  const columns = Object.keys(example);
  fill(by, columns.map((name) => option(name)));
  by.value = model.inputs.find((input) => input.levels)?.name ?? columns[0];
  if (model.challenge) fill(view.challenge, await challengeInWords(model));
  await setUpAnalyses(view, model, { possible: () => columns.length > 0 });
  await showSomePlots(view.plots, `models/${model.id}`, plots.filter((plot) => !isMatrix(plot) && !isForReading(plot)));
}
