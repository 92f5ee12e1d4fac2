// Pointing an alias at a model.

import { call, get } from "./api.js";
import { mirrorAsCurl } from "./curl.js";
import { element, fill, slots } from "./dom.js";
import { modelName } from "./format.js";
import { attempt, onSubmit } from "./forms.js";

export function setUpAliases(form, model) {
  const view = slots(form);
  if (!model.name) {
    view.controls.remove();
    fill(view.explanation, "An alias picks one version of a name. Train with a name to use one.");
    return;
  }
  fill(view.explanation, `Callers who ask for “${model.name}” get the version that prod points to, or else the newest.`);
  const input = form.querySelector("input");
  const request = () => ({
    method: "PUT",
    path: `aliases/${model.name}/${encodeURIComponent(input.value.trim())}`,
    json: { model: modelName(model) },
  });

  async function list() {
    const { items } = await get(`aliases?name=${model.name}&limit=1000`);
    fill(view.aliases, items.map((alias) => element("p", {}, element("code", {}, `${alias.name}@${alias.alias}`), " → ", target(alias))));
  }

  function target(alias) {
    return alias.model === model.id ? "this model" : element("a", { href: `#/models/${alias.model}` }, modelName(alias));
  }

  mirrorAsCurl(form, request);
  onSubmit(form, () => call(request()).then(list));
  attempt(form, list);
}
