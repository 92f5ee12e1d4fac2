// Watch it: how the model does on rows that came after its training.

import { get } from "../common/api.js";
import { fill, option } from "../common/dom.js";
import { datasetName, time } from "../common/format.js";
import { setUpAnalyses } from "../models/analyses.js";

export async function showWatching(view, { model }) {
  const others = (await get("datasets?status=ready&limit=1000")).items.filter(({ id }) => id !== model.dataset);
  const options = others.map((one) => option(one.id, `${datasetName(one)}, ${time(one.created_at)}`));
  fill(view.analysis.elements.dataset, others.length > 0 ? options : option("", "None yet: upload one under Data"));
  await setUpAnalyses(view, model);
}
