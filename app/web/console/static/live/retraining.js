// From a log's labelled rows to the next version.

import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, link, option, paragraph } from "../common/dom.js";
import { count, datasetInFull, datasetName } from "../common/format.js";
import { answerOnSubmit, valuesOf } from "../common/forms.js";
import { warningList } from "../common/messages.js";
import { completed } from "../common/work.js";
import { challengeInWords } from "./challenge.js";

/** `onMade(dataset)` is called with the result. */
export function setUpTaking(form, model, datasets, onMade) {
  const select = form.elements.append_to;
  // A name means its newest version, which has the rows of earlier appends.
  const refOf = (dataset) => dataset.name ?? dataset.id;
  const own = lastAppendedTo(model.dataset, datasets);
  fill(select, [...new Set(datasets.map(refOf))].map((ref) => option(ref)), option("", "Nothing: make a new dataset"));
  select.value = own ? refOf(own) : "";
  // The name may have passed to another table, as that of every frame does.
  if (own && datasets.find((dataset) => refOf(dataset) === refOf(own)) !== own) {
    select.prepend(option(own.id, datasetInFull(own)));
    select.value = own.id;
  }

  const request = () => ({ method: "POST", path: "datasets", json: { log: model.name, ...valuesOf(form) } });
  mirrorAsCurl(form, request);
  answerOnSubmit(form, async () => {
    const made = await completed(form, request(), "datasets");
    onMade(made);
    const name = link(`#/datasets/${made.id}`, datasetName(made));
    return [paragraph(element("strong", {}, name, ` now has ${count(made.n_rows, "row")}.`)), warningList(made.warnings)];
  });
}

/** The dataset of this id, or what it has become through appends. `datasets` has the newest first. */
function lastAppendedTo(id, datasets) {
  const next = datasets.find((dataset) => dataset.append_to === id);
  return next ? lastAppendedTo(next.id, datasets) : datasets.find((dataset) => dataset.id === id);
}

/** `aliases` are those that may be moved. Returns the function that adds a dataset, and picks it. */
export function setUpRetraining(form, model, datasets, aliases, onEnded) {
  const { dataset, promote, promote_if: condition } = form.elements;
  const offer = (one) => option(one.id, datasetInFull(one));
  dataset.append(...datasets.filter(({ id }) => id !== model.dataset).map(offer));
  promote.prepend(...aliases.map((alias) => option(alias)));
  promote.selectedIndex = 0;
  const showCondition = () => (condition.disabled = !promote.value);
  promote.addEventListener("input", showCondition);
  showCondition();

  const request = () => ({ method: "POST", path: `models/${model.id}/retrain`, json: valuesOf(form) });
  mirrorAsCurl(form, request);
  answerOnSubmit(form, async () => {
    // Even one that fails may have pointed prod at the version in service.
    const next = await completed(form, request(), "models").finally(onEnded);
    return [await challengeInWords(next), warningList(next.warnings)];
  });
  return (made) => {
    dataset.options[0].after(offer(made));
    dataset.value = made.id;
    form.dispatchEvent(new Event("input"));
  };
}
