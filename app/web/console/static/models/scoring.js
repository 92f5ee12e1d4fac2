// Scoring a whole file, and saving the predictions beside its own columns.

import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, paragraph, slots } from "../common/dom.js";
import { count, exact, modelName, number } from "../common/format.js";
import { answerOnSubmit, chosenFile, valuesOf } from "../common/forms.js";
import { warningList } from "../common/messages.js";
import { save } from "../common/plots.js";
import { upload } from "../common/work.js";

/** `options()` gives more of the request. */
export function setUpScoring(form, model, options) {
  const file = chosenFile(form, "data.csv");
  form.elements.spreadsheet.value = (1.5).toLocaleString().includes(",") ? "comma" : "point";

  function request() {
    const fields = { file: file(), model: modelName(model), keep: "*", ...valuesOf(form), ...options() };
    return { method: "POST", path: "predict", form: fields, headers: { Accept: "text/csv" } };
  }

  form.addEventListener("input", () => {
    const { threshold } = options();
    fill(slots(form).threshold, threshold != null && ` Your threshold of ${exact(threshold)} is used.`);
  });
  mirrorAsCurl(form, request);
  answerOnSubmit(form, async () => {
    const asked = request();
    const name = `${asked.form.file.name.replace(/\.\w+(\.gz)?$/, "")}-predictions.csv`;
    const { blob, header } = await upload(form, asked, { as: "file" });
    save(blob, name);
    return [counts(header("Betahat-Rows"), name), warningList(header("Betahat-Warnings") ?? [])];
  });
}

function counts({ n_rows: rows, n_predicted: predicted }, name) {
  const blank = predicted < rows && ` ${number(rows - predicted)} left blank.`;
  return [
    paragraph(element("strong", {}, `${number(predicted)} of ${count(rows, "row")} predicted.`), blank),
    paragraph(`Saved as ${name}. Its last column has each row’s warnings.`),
  ];
}
