// A dataset's page.

import { call, get, unlessRefused } from "../common/api.js";
import { fill, note, showView, slots } from "../common/dom.js";
import { count, datasetName } from "../common/format.js";
import { clearProblem, onSubmit, showProblem } from "../common/forms.js";
import { inWords, warningList } from "../common/messages.js";
import { showPlots } from "../common/plots.js";
import { table } from "../common/table.js";
import { begin, discard, failureOf, follow, setUpDeletion, whenEnded } from "../common/work.js";
import { setUpAppending } from "./appending.js";
import { carriedOver } from "./renaming.js";
import { setUpReading } from "./reading.js";
import { setUpTraining, settingsOf } from "./training.js";

const PREVIEW_ROWS = 8;
const PREVIEW_COLUMNS = 100;

/** The training form starts from the settings of the model `like`. */
export async function showDataset(id, like) {
  const dataset = await whenEnded("datasets", id, datasetName);
  if (dataset.status !== "ready") return showUnread(dataset);
  const model = like && (await get(`models/${like}`).catch(unlessRefused));
  await showRead(dataset, model ? settingsOf(model) : null);
}

function showUnread(dataset) {
  const view = showPage("unread", dataset);
  fill(view.cause, inWords(failureOf(dataset).message));
  const reading = setUpReading(view.reading, dataset, false);
  onSubmit(view.reading, async () => location.replace(`#/datasets/${(await reading.apply()).id}`));
}

/** `changes` say what a new reading did to the settings, and `problem` why they were just refused. */
async function showRead(dataset, settings, { changes = [], problem } = {}) {
  const rows = await get(`datasets/${dataset.id}/rows?limit=${PREVIEW_ROWS}`);
  const hasModels = (await get(`models?dataset=${dataset.id}&limit=1`)).items.length > 0;
  const view = showPage("dataset", dataset);
  fill(view.facts, [count(dataset.n_rows, "row"), count(dataset.columns.length, "column"), dataset.id].join(" · "));
  fill(view.warnings, warningList(dataset.warnings));
  fill(view.rows, preview(dataset, rows.items));
  fill(view.carried, warningList(changes.map((message) => ({ code: message, severity: "warning", message }))));
  setUpAppending(view.append, view.appending, dataset);
  const reading = setUpReading(view.reading, dataset, hasModels);
  // A model is trained on the types and options that the page shows.
  const training = setUpTraining(view.training, dataset, settings, () => reading.isChanged() && reading.options());
  view.reading.addEventListener("input", () => view.training.dispatchEvent(new Event("input")));

  function showAgain(again, refusal) {
    const carried = carriedOver(training.settings(), dataset, again);
    history.replaceState(null, "", `#/datasets/${again.id}`);
    // A refusal of names that have now been mended would only mislead.
    return showRead(again, carried.settings, { ...carried, problem: carried.changes.length === 0 && refusal });
  }

  /** `id` is the dataset that was to be trained on. If it is a new reading, it is kept only if it is ready. */
  async function refuse(refusal, id = dataset.id) {
    if (id === dataset.id) return showProblem(view.training, refusal);
    const again = await call({ method: "POST", path: `datasets/${id}/cancel` });
    if (again.status === "ready") return showAgain(again, refusal);
    await discard(`datasets/${id}`);
    showProblem(again.error ? view.reading : view.training, refusal);
  }

  onSubmit(view.reading, async () => reading.isChanged() && showAgain(await reading.apply()));
  onSubmit(view.training, () => {
    clearProblem(view.reading);
    return train(view.training, training.checkedRequest(), refuse);
  });
  if (problem) showProblem(view.training, problem);
  await showPlots(view.plots, `datasets/${dataset.id}`, plotsOf(dataset));
}

/** The form stays until the work has ended, so that a refusal can be put beside its field. */
async function train(form, request, refuse) {
  const address = location.hash;
  const id = await begin(form, request).catch((error) => {
    if (!error.dataset) throw error;
    return refuse(error, error.dataset);
  });
  if (!id) return;
  // A reload then shows the model's progress.
  history.replaceState(null, "", `#/models/${id}`);
  const model = await follow(slots(form).progress, `models/${id}`);
  if (model.status === "ready") {
    // Going back then finds the form as it was.
    history.replaceState(null, "", `#/datasets/${model.dataset}?like=${id}`);
    location.hash = `#/models/${id}`;
    return;
  }
  history.replaceState(null, "", address);
  await discard(`models/${id}`);
  await refuse(failureOf(model), model.dataset);
}

function showPage(template, dataset) {
  const view = showView(template, datasetName(dataset));
  const question = `Delete “${datasetName(dataset)}”? Models that were trained on it keep predicting.`;
  setUpDeletion(view.deletion, `datasets/${dataset.id}`, question, "#/");
  return view;
}

function plotsOf(dataset) {
  const plots = [{ name: "histograms", title: "Distributions" }];
  const numeric = dataset.columns.filter((column) => column.type === "numeric");
  return numeric.length < 2 ? plots : [...plots, { name: "correlations", title: "Correlations" }];
}

function preview(dataset, rows) {
  const columns = dataset.columns.slice(0, PREVIEW_COLUMNS).map(({ name, type }) => ({
    title: name,
    numeric: type === "numeric",
    cell: (row) => (row[name] == null ? note("–") : String(row[name])),
  }));
  const cut = dataset.columns.length > PREVIEW_COLUMNS;
  const remark = cut && note(`The first ${PREVIEW_COLUMNS} columns are shown.`);
  return [table("First rows", columns, rows, { scrolls: true }), remark];
}
