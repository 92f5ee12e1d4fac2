// An alias's moves, and the way back to an earlier version.

import { call, get, getPage, unlessAbsent } from "../common/api.js";
import { element, fill, link, linkButton, option, paragraph, slots } from "../common/dom.js";
import { time } from "../common/format.js";
import { attempt } from "../common/forms.js";
import { table } from "../common/table.js";
import { changesForCallers } from "../models/aliases.js";

/** Returns the function that shows the history afresh. */
export function setUpHistory(form, name, aliases) {
  const view = slots(form);
  const select = fill(form.elements.alias, aliases.map((alias) => option(alias)));
  const versionOf = (move) => `${name}:${move.version}`;

  function wayBack(alias, move, present) {
    async function goBack() {
      const earlier = await get(`models/${move.model}`);
      const changes = present.model ? changesForCallers(await get(`models/${present.model}`), earlier) : [];
      const now = present.model ? [`Its callers now get ${versionOf(present)}.`] : [];
      const reason = prompt([`Point ${name}@${alias} back at ${versionOf(move)}?`, ...now, ...changes, "Reason:"].join(" "));
      if (reason === null) return;
      const json = { model: move.model, reason: reason.trim() || `Went back to ${versionOf(move)}.` };
      await call({ method: "PUT", path: `aliases/${name}/${alias}`, json });
      await show();
    }
    return linkButton(`Go back to ${versionOf(move)}`, () => attempt(form, goBack), { "data-writes": "" });
  }

  async function show() {
    const alias = select.value;
    const page = await getPage(`aliases/${name}/${alias}/history`).catch(unlessAbsent);
    if (alias !== select.value) return;
    const present = page?.items[0];
    const pointed = (move) => [
      paragraph(link(`#/models/${move.model}`, versionOf(move))),
      move.model !== present.model && wayBack(alias, move, present),
    ];
    const columns = [
      { title: "When", cell: (move) => time(move.created_at) },
      { title: "Moved to", cell: (move) => (move.model ? pointed(move) : "Nothing") },
      { title: "Key", cell: (move) => move.key_name ?? move.key ?? "–" },
      { title: "Reason", cell: (move) => paragraph(move.reason ?? "–") },
    ];
    fill(view.present, element("code", {}, `${name}@${alias}`), present?.model ? ` is ${versionOf(present)}.` : " is not set.");
    fill(view.moves, page && table("Moves", columns, page.items, { shown: 5, nextPage: page.nextPage }));
  }

  form.hidden = false;
  select.addEventListener("change", () => attempt(form, show));
  return () => attempt(form, show);
}
