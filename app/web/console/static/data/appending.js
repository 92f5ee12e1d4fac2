// Adding a file's rows to a dataset.

import { mirrorAsCurl } from "../common/curl.js";
import { fill, fromTemplate } from "../common/dom.js";
import { onSubmit, valuesOf } from "../common/forms.js";
import { completed } from "../common/work.js";

/** `button` opens the form in `slot`. */
export function setUpAppending(button, slot, dataset) {
  button.addEventListener("click", () => {
    if (!slot.hasChildNodes()) setUpForm(fill(slot, fromTemplate("appending")).firstElementChild, dataset);
    slot.querySelector("input").focus();
  });
}

function setUpForm(form, dataset) {
  const picker = form.elements.file;
  const file = () => picker.files[0] ?? new File([], "more.csv");
  const request = () => ({ method: "POST", path: "datasets", form: { file: file(), append_to: dataset.id, ...valuesOf(form) } });
  // Choosing the same file again must count as a choice, for it may have been mended since.
  picker.addEventListener("click", () => (picker.value = ""));
  mirrorAsCurl(form, request);
  onSubmit(form, async () => (location.hash = `#/datasets/${(await completed(form, request(), "datasets")).id}`));
}
