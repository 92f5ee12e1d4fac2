// Read it: what the model has learned.

import { fill } from "../common/dom.js";
import { showPlots } from "../common/plots.js";
import { setUpAnalyses } from "../models/analyses.js";
import { termsOf } from "../models/terms.js";

export function isForReading({ name }) {
  return name.startsWith("effect") || ["fitted-curve", "coefficients", "path"].includes(name);
}

export async function showReading(view, { model, plots }) {
  fill(view.terms, termsOf(model));
  await setUpAnalyses(view, model);
  await showPlots(view.plots, `models/${model.id}`, plots.filter(isForReading));
}
