// A model's page: its heading, and the sections under it.

import { get, unlessRefused } from "../common/api.js";
import { element, fill, showView, slots } from "../common/dom.js";
import { showFailure } from "../common/failure.js";
import { ANALYSES, KINDS, count, fileStem, modelName, number } from "../common/format.js";
import { onSubmit } from "../common/forms.js";
import { inWords } from "../common/messages.js";
import { download } from "../common/plots.js";
import { failureOf, setUpDeletion, whenEnded } from "../common/work.js";
import { showJudging } from "../sections/judge.js";
import { showReading } from "../sections/read.js";
import { showUsing } from "../sections/use.js";
import { showWatching } from "../sections/watch.js";
import { Threshold } from "./threshold.js";

const LINEAR_KINDS = { squared: "Linear regression", logistic: "Logistic regression" };
/**
 * Each is called when its section is first opened, with the section's slots and `{model, plots, example, threshold}`.
 * `example` is a row of the training data, if that is still there.
 */
const SECTIONS = { judge: showJudging, read: showReading, use: showUsing, watch: showWatching };

export async function showModel(ref, section) {
  const model = await whenEnded("models", ref, modelName);
  if (model.status !== "ready") return fill(showPage("untrained", model).cause, inWords(failureOf(model).message));
  const [plots, rows] = await Promise.all([
    get(`models/${model.id}/plots`),
    model.dataset && get(`datasets/${model.dataset}/rows?limit=1`).catch(unlessRefused),
  ]);
  const view = showPage("model", model);
  view.another.hidden = !rows;
  fill(view.facts, facts(model).join(" · "));
  view.facts.after(...plots.conditions.map((words) => element("p", { class: "note condition" }, words)));
  onSubmit(view.report, () => download(`models/${model.id}/report`, `${fileStem(model)}-report.html`));
  // An analysis's plot is shown with it, where its file is named.
  const ownPlots = plots.items.filter(({ name }) => !ANALYSES.includes(name.replaceAll("-", "_")));
  const subject = { model, plots: ownPlots, example: rows?.items[0], threshold: new Threshold(model) };
  setUpSections(view, subject, Object.hasOwn(SECTIONS, section) ? section : "judge");
}

function showPage(template, model) {
  const view = showView(template, modelName(model));
  view.another.href = `#/datasets/${model.dataset}?like=${model.id}`;
  const question = `Delete ${modelName(model)} and its analyses? It will stop predicting.`;
  setUpDeletion(view.deletion, `models/${model.id}`, question, "#/models");
  return view;
}

/** A section that is left is only hidden, so that what was typed or started in it is still there. */
function setUpSections(view, subject, first) {
  const links = [...view.sections.children];
  const opened = new Set();

  function open(wanted) {
    for (const link of links) {
      link.setAttribute("aria-current", link.dataset.section === wanted);
      view[link.dataset.section].hidden = link.dataset.section !== wanted;
    }
    if (opened.has(wanted)) return;
    opened.add(wanted);
    SECTIONS[wanted](slots(view[wanted]), subject).catch(showFailure);
  }

  for (const link of links) {
    link.href = `#/models/${subject.model.id}?section=${link.dataset.section}`;
    link.addEventListener("click", (event) => {
      // With a key held, the browser opens it elsewhere.
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      history.replaceState(null, "", link.href);
      open(link.dataset.section);
    });
  }
  open(first);
}

function facts(model) {
  const { spec, fit, inputs, loss } = model;
  const linear = LINEAR_KINDS[loss] ?? `Linear model (${loss} loss)`;
  const kind = model.kind === "linear" ? linear : KINDS[model.kind];
  const penalty = fit.lambda ? [`${spec.penalty.type.replace("_", " ")}, lambda ${number(fit.lambda)}`] : [];
  const sizes = [count(inputs.length, "input"), count(fit.n_rows, "training row")];
  return [`${kind} of “${spec.target}”`, ...sizes, ...penalty];
}
