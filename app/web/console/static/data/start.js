// The first view: drop a file, pick a sample, or open an earlier dataset.

import { getPage } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { badge, fill, link, showView } from "../common/dom.js";
import { datasetName, number, time } from "../common/format.js";
import { attempt, valuesOf } from "../common/forms.js";
import { table } from "../common/table.js";
import { begin } from "../common/work.js";

const COLUMNS = [
  {
    title: "Name",
    cell: (dataset) => [
      link(`#/datasets/${dataset.id}`, datasetName(dataset)),
      dataset.status !== "ready" && badge(dataset.status),
    ],
  },
  { title: "Rows", numeric: true, cell: (dataset) => number(dataset.n_rows) },
  { title: "Columns", numeric: true, cell: (dataset) => number(dataset.n_columns) },
  { title: "Added", numeric: true, cell: (dataset) => time(dataset.created_at) },
];

export async function showStart() {
  const { items, nextPage } = await getPage("datasets");
  const view = showView("start", "Data");
  view.earlier.hidden = items.length === 0;
  fill(view.datasets, table("Datasets", COLUMNS, items, { shown: 10, nextPage }));

  const picker = view.drop.querySelector("input");
  const form = picker.form;
  const upload = (file) => ({ method: "POST", path: "datasets", form: { file, ...valuesOf(form) } });
  let latest = new File([], "data.csv");
  const create = (request) => attempt(form, async () => (location.hash = `#/datasets/${await begin(form, request)}`));
  form.addEventListener("submit", (event) => event.preventDefault());
  mirrorAsCurl(form, () => upload(latest));

  function take(file) {
    latest = file;
    form.dispatchEvent(new Event("input"));
    create(upload(file));
  }

  picker.addEventListener("change", () => {
    if (picker.files.length > 0) take(picker.files[0]);
    // Otherwise choosing the same file again, after changing an option, would do nothing.
    picker.value = "";
  });
  acceptDrops(view.drop, take);
  for (const button of form.querySelectorAll("[data-sample]")) {
    const json = { sample: button.dataset.sample };
    button.addEventListener("click", () => create({ method: "POST", path: "datasets", json }));
  }
}

function acceptDrops(zone, onFile) {
  zone.addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    if (event.dataTransfer.files.length > 0) onFile(event.dataTransfer.files[0]);
  });
}
