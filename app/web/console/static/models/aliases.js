// Pointing an alias at a model.

import { call, get } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, link, linkButton, slots } from "../common/dom.js";
import { modelName } from "../common/format.js";
import { attempt, onSubmit } from "../common/forms.js";

async function aliasesOf({ name }) {
  return (await get(`aliases?name=${name}&limit=1000`)).items;
}

export async function setUpAliases(form, model) {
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
    const target = alias.model !== model.id && link(`#/models/${alias.model}`, modelName(alias));
    const ref = `${alias.name}@${alias.alias}`;
    const deletion = { method: "DELETE", path: `aliases/${alias.name}/${alias.alias}` };
    const question = `Remove ${ref}? Callers that rely on it will get another version, or none.`;
    const onClick = () => confirm(question) && attempt(form, () => change(deletion));
    const remove = linkButton("Remove", onClick, { "aria-label": `Remove ${ref}`, "data-writes": "" });
    return element("p", {}, element("code", {}, ref), " → ", target || "this model", " ", remove);
  }

  async function change(asked) {
    await call(asked);
    fill(view.aliases, (await aliasesOf(model)).map(line));
  }

  mirrorAsCurl(form, request);
  onSubmit(form, () => change(request()));
  fill(view.aliases, (await aliasesOf(model)).map(line));
}
