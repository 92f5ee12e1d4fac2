// Use it: predictions, aliases and exports.

import { curlBox } from "../common/curl.js";
import { fill } from "../common/dom.js";
import { fileStem } from "../common/format.js";
import { onSubmit, valuesOf } from "../common/forms.js";
import { download } from "../common/plots.js";
import { setUpAliases } from "../models/aliases.js";
import { setUpPrediction } from "../models/prediction.js";
import { setUpScoring } from "../models/scoring.js";

const EXPLAINED = ["linear", "additive"];
const WRITTEN_AS_SQL = ["linear", "additive", "tree"];

export async function showUsing(view, { model, example, threshold }) {
  const options = () => threshold.options();
  setUpPrediction(view.prediction, model, options, example);
  setUpScoring(view.scoring, model, options);
  for (const form of [view.prediction, view.scoring]) {
    form.elements.interval.closest(".field").hidden = model.task !== "regression";
    form.elements.reasons.closest(".field").hidden = !EXPLAINED.includes(model.kind);
    threshold.addEventListener("change", () => form.dispatchEvent(new Event("input")));
    form.dispatchEvent(new Event("input"));
  }
  setUpExport(view, model);
  fill(view.spec, JSON.stringify(model.spec, null, 2));
  curlBox(view.specCurl)({ method: "POST", path: "models", json: model.spec });
  await setUpAliases(view.alias, model);
}

function setUpExport(view, model) {
  if (!WRITTEN_AS_SQL.includes(model.kind)) view.sql.remove();
  onSubmit(view.export, ({ value: format }) => {
    const { keep = [], ...options } = format === "sql" ? valuesOf(view.export) : {};
    const query = new URLSearchParams({ format, ...options });
    for (const name of keep) query.append("keep", name);
    return download(`models/${model.id}/export?${query}`, `${fileStem(model)}.${format}`);
  });
}
