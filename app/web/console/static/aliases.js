// Pointing an alias at a model.

import { call, get } from "./api.js";
import { mirrorAsCurl } from "./curl.js";
import { element, fill, slots } from "./dom.js";
import { modelName } from "./format.js";
import { onSubmit } from "./forms.js";

export async function aliasesOf({ name }) {
  return name ? (await get(`aliases?name=${name}&limit=1000`)).items : [];
}

export function setUpAliases(form, model, aliases) {
  const view = slots(form);
  if (!model.name) {
    view.controls.remove();
    fill(view.explanation, "An alias picks one version of a name. Train with a name to use one.");
    return;
  }
  fill(view.explanation, `“${model.name}” alone means the version that prod points to, or else the newest.`);
  const input = form.querySelector("input");
  const request = () => ({
    method: "PUT",
    path: `aliases/${model.name}/${encodeURIComponent(input.value.trim())}`,
    json: { model: modelName(model) },
  });

  function line(alias) {
    const target = alias.model !== model.id && element("a", { href: `#/models/${alias.model}` }, modelName(alias));
    return element("p", {}, element("code", {}, `${alias.name}@${alias.alias}`), " → ", target || "this model");
  }

  fill(view.aliases, aliases.map(line));
  mirrorAsCurl(form, request);
  onSubmit(form, async () => {
    await call(request());
    fill(view.aliases, (await aliasesOf(model)).map(line));
  });
}
