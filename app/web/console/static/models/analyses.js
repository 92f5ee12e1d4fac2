// Starting analyses, and the list of those that a model has.

import { call, get, getAll } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { fill, focusAround, fromTemplate, isPhone, slots } from "../common/dom.js";
import { count, datasetName, sentenceCase, time } from "../common/format.js";
import { attempt, onSubmit, showFieldsFor, valuesOf } from "../common/forms.js";
import { begin, failureOf, follow, isUnfinished } from "../common/work.js";
import { rowsOf, showResult } from "./findings.js";

/** `section` has the slots of the `analyses` macro. Only the types that are `possible` can be started. */
export async function setUpAnalyses(section, model, { possible = () => true } = {}) {
  const { analysis: form, analyses: list } = section;
  const { type } = form.elements;
  const path = `models/${model.id}/analyses`;
  const types = [...type.options].map(({ value }) => value);
  for (const choice of [...type.options]) if (!possible(choice.value)) choice.remove();
  form.hidden = type.options.length === 0;
  showFieldsFor(type);

  const request = () => ({ method: "POST", path, json: valuesOf(form) });
  mirrorAsCurl(form, request);
  onSubmit(form, async () => {
    const analysis = await get(`analyses/${await begin(form, request())}`);
    const started = entry(model, analysis, await getAll("datasets"));
    for (const other of list.children) other.open = false;
    list.prepend(started);
    started.open = true;
    started.scrollIntoView({ block: "nearest" });
  });

  const analyses = (await getAll(path)).filter((analysis) => types.includes(analysis.type));
  if (analyses.length === 0) return;
  const datasets = await getAll("datasets");
  fill(list, analyses.map((analysis) => entry(model, analysis, datasets)));
  // On a phone, one result is as long as half of the section.
  list.firstElementChild.open = !isPhone();
}

/** A fold that says what was analysed, and fetches the result when it is first opened. */
function entry(model, analysis, datasets) {
  const fold = fromTemplate("analysis").firstElementChild;
  const view = slots(fold);
  const dataset = datasets.find(({ id }) => id === analysis.dataset);
  const path = `analyses/${analysis.id}`;

  function describe({ type, request, result, status, created_at: created }) {
    const file = dataset ? datasetName(dataset) : `${result?.dataset_name ?? analysis.dataset} (deleted)`;
    const size = result ? count(rowsOf(model, result), "row") : sentenceCase(status);
    fill(view.title, sentenceCase(type), request.by && ` by ${request.by}`);
    fill(view.facts, [file, size, time(created)].join(" · "));
  }

  async function show() {
    const ended = isUnfinished(analysis) ? await follow(view.progress, path) : analysis;
    describe(ended);
    if (ended.status !== "ready") throw failureOf(ended);
    await showResult(view.result, model, ended);
  }

  describe(analysis);
  fold.addEventListener("toggle", () => attempt(view.work, show), { once: true });
  onSubmit(view.deletion, async () => {
    if (!confirm("Delete this analysis?")) return;
    await call({ method: "DELETE", path });
    focusAround(fold.parentElement);
    fold.remove();
  });
  return fold;
}
