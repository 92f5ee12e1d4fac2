// Watch it: how the model does on rows that came after its training.

import { getAll } from "../common/api.js";
import { fill, option } from "../common/dom.js";
import { datasetInFull } from "../common/format.js";
import { setUpLive } from "../live/live.js";
import { setUpAnalyses } from "../models/analyses.js";

export async function showWatching(view, { model }) {
  const datasets = await getAll("datasets", { status: "ready" });
  const others = datasets.filter(({ id }) => id !== model.dataset);
  const options = others.map((one) => option(one.id, datasetInFull(one)));
  fill(view.analysis.elements.dataset, others.length > 0 ? options : option("", "None yet: upload one under Data"));
  await Promise.all([setUpAnalyses(view, model), setUpLive(view, model, datasets)]);
}
