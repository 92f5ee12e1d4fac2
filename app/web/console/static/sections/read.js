// Read it: what the model has learned.

import { fill } from "../common/dom.js";
import { showSomePlots } from "../common/plots.js";
import { setUpAnalyses } from "../models/analyses.js";
import { cardOf } from "../models/cards.js";
import { termsOf } from "../models/terms.js";

const MADE_OF_STEPS = ["tree", "forest", "boosting"];

export function isForReading({ name }) {
  return name.startsWith("effect") || ["fitted-curve", "coefficients", "path"].includes(name);
}

export async function showReading(view, { model, plots, example }) {
  fill(view.terms, await cardOf(model), termsOf(model));
  const hasSlopes = !MADE_OF_STEPS.includes(model.kind);
  await setUpAnalyses(view, model, { possible: (type) => example && (hasSlopes || type !== "marginal_effects") });
  await showSomePlots(view.plots, `models/${model.id}`, plots.filter(isForReading));
}
