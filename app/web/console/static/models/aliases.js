// Pointing an alias at a model.

import { call, get, getAll, unlessRefused } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, link, linkButton, paragraph, slots } from "../common/dom.js";
import { modelName, quoted } from "../common/format.js";
import { attempt, onSubmit } from "../common/forms.js";

/** What would break a program that calls `before`, or change the meaning of its answers. */
export function changesForCallers(before, after) {
  const answer = ({ spec, classes }) => `“${spec.target}”${classes ? ` (${classes.join(", ")})` : ""}`;
  const known = new Set(before.inputs.map(({ name }) => name));
  const added = after.inputs.map(({ name }) => name).filter((name) => !known.has(name));
  return [
    answer(before) !== answer(after) && `That predicts ${answer(before)}, and this model ${answer(after)}.`,
    added.length > 0 && `This model also needs ${quoted(added.slice(0, 10))}${added.length > 10 ? " and more" : ""}.`,
  ].filter(Boolean);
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
    return paragraph(element("code", {}, ref), " → ", target || "this model", " ", remove);
  }

  async function show() {
    fill(view.aliases, (await getAll("aliases", { name: model.name })).map(line));
  }

  async function change(asked) {
    await call(asked);
    await show();
  }

  mirrorAsCurl(form, request);
  onSubmit(form, async () => {
    const alias = input.value.trim();
    // Until prod is set, its callers get the newest version.
    const ref = alias === "prod" ? model.name : `${model.name}@${alias}`;
    const present = await get(`models/${encodeURIComponent(ref)}`).catch(unlessRefused);
    const changes = present?.status === "ready" ? changesForCallers(present, model) : [];
    const question = () => `Callers of ${ref} now get ${modelName(present)}. ${changes.join(" ")} Move it anyway?`;
    if (changes.length === 0 || confirm(question())) await change(request());
  });
  await show();
}
