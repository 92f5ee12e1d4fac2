// Adding a file's rows to a dataset.

import { mirrorAsCurl } from "../common/curl.js";
import { fill, fromTemplate } from "../common/dom.js";
import { chosenFile, onSubmit, valuesOf } from "../common/forms.js";
import { completed } from "../common/work.js";

/** `button` opens the form in `slot`. */
export function setUpAppending(button, slot, dataset) {
  button.addEventListener("click", () => {
    if (!slot.hasChildNodes()) setUpForm(fill(slot, fromTemplate("appending")).firstElementChild, dataset);
    slot.querySelector("input").focus();
  });
}

function setUpForm(form, dataset) {
  const file = chosenFile(form, "more.csv");
  const request = () => ({ method: "POST", path: "datasets", form: { file: file(), append_to: dataset.id, ...valuesOf(form) } });
  mirrorAsCurl(form, request);
  onSubmit(form, async () => (location.hash = `#/datasets/${(await completed(form, request(), "datasets")).id}`));
}
