// A dataset's page.

import { get, unlessRefused } from "../common/api.js";
import { fill, note, showView } from "../common/dom.js";
import { count, datasetName } from "../common/format.js";
import { attempt, onSubmit } from "../common/forms.js";
import { inWords, warningList } from "../common/messages.js";
import { showPlots } from "../common/plots.js";
import { table } from "../common/table.js";
import { failureOf, setUpDeletion, whenEnded } from "../common/work.js";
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
  const reading = setUpReading(view.reading, dataset);
  onSubmit(view.reading, async () => location.replace(`#/datasets/${(await reading.apply()).id}`));
}

async function showRead(dataset, settings, { train = false } = {}) {
  const rows = await get(`datasets/${dataset.id}/rows?limit=${PREVIEW_ROWS}`);
  const view = showPage("dataset", dataset);
  fill(view.facts, [count(dataset.n_rows, "row"), count(dataset.columns.length, "column"), dataset.id].join(" · "));
  fill(view.warnings, warningList(dataset.warnings));
  fill(view.rows, preview(dataset, rows.items));
  const reading = setUpReading(view.reading, dataset);
  const training = setUpTraining(view.training, dataset, settings);

  async function readAgain(options) {
    const again = await reading.apply();
    history.replaceState(null, "", `#/datasets/${again.id}`);
    await showRead(again, training.settings(), options);
  }

  onSubmit(view.reading, () => reading.isChanged() && readAgain());
  // A model is trained on the types and options that the page shows.
  onSubmit(view.training, () =>
    reading.isChanged() ? attempt(view.reading, () => readAgain({ train: true })) : training.start(),
  );
  if (train) view.training.requestSubmit();
  await showPlots(view.plots, `datasets/${dataset.id}`, plotsOf(dataset));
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
  return [table("First rows", columns, rows), cut && note(`The first ${PREVIEW_COLUMNS} columns are shown.`)];
}
