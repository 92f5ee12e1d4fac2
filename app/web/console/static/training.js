// The form that trains a model on a dataset.

import { Problem } from "./api.js";
import { mirrorAsCurl } from "./curl.js";
import { element, fill, option, slots } from "./dom.js";
import { jsonOrText, onSubmit, valuesOf } from "./forms.js";
import { createAndOpen } from "./work.js";

export function setUpTraining(form, dataset) {
  const { target, name, spec } = Object.fromEntries([...form.elements].map((control) => [control.name, control]));
  const names = dataset.columns.map((column) => column.name);
  fill(target, names.map((column) => option(column)));
  target.value = names.at(-1);
  name.value = suggestedName(dataset.name ?? "");
  const checkbox = (column) => element("label", {}, element("input", { type: "checkbox", value: column }), column);
  const exclude = fill(slots(form).exclude, names.map(checkbox));
  const more = () => jsonOrText(spec.value.trim() || "{}");

  function request() {
    const left = [...exclude.querySelectorAll(":checked")].map((box) => box.value);
    const chosen = { dataset: dataset.id, ...valuesOf(form), ...(left.length > 0 && { exclude: left }) };
    return { method: "POST", path: "models", json: isObject(more()) ? merged(chosen, more()) : chosen };
  }

  mirrorAsCurl(form, request);
  onSubmit(form, () => {
    if (!isObject(more())) throw new Problem({ detail: 'Give a JSON object, such as {"seed": 1}.', field: "spec" });
    return createAndOpen(form, request());
  });
}

/** A valid model name from a file's name. */
function suggestedName(file) {
  const name = file.toLowerCase().split(".")[0].replace(/[^a-z0-9_]+/g, "-").replace(/^[^a-z]+|-$/g, "");
  return name.slice(0, 40);
}

function isObject(value) {
  return value?.constructor === Object;
}

function merged(base, more) {
  const both = ([name, value]) => [name, isObject(base[name]) && isObject(value) ? merged(base[name], value) : value];
  return { ...base, ...Object.fromEntries(Object.entries(more).map(both)) };
}
