// The confusion matrix, which follows the threshold slider.

import { call } from "../common/api.js";
import { curlBox } from "../common/curl.js";
import { element, fill, option, slots } from "../common/dom.js";
import { metricName, number, percent } from "../common/format.js";
import { attempt } from "../common/forms.js";
import { scrolling } from "../common/table.js";

const RATES = ["accuracy", "precision", "recall", "f1"];

/** Of two classes, the slider sets the page's threshold, `shared`. */
export function setUpDecisions(form, model, shared) {
  const view = slots(form);
  const slider = view.slider.querySelector("input");
  const against = form.querySelector("select");
  const showCurl = curlBox(view.curl);
  const multiclass = model.classes.length > 2;
  against.closest(".field").hidden = !multiclass;
  against.append(...model.classes.map((label) => option(label, `${label} against the rest`)));
  // The slider rounds to its steps, and a tuned threshold lies between them.
  let threshold = model.threshold ?? 0.5;
  slider.value = threshold;

  function wanted() {
    const query = new URLSearchParams({ ...(against.value && { class: against.value }), threshold });
    return `models/${model.id}/confusion-matrix${view.slider.hidden ? "" : `?${query}`}`;
  }

  // One call at a time, and always a last one for where the slider came to rest.
  async function catchUp() {
    for (let path = null; path !== wanted(); ) {
      path = wanted();
      const confusion = await call({ method: "GET", path });
      fill(view.matrix, matrix(confusion));
      fill(view.rates, RATES.map((name) => rate(name, confusion.metrics[name])));
    }
  }

  function update() {
    view.slider.hidden = multiclass && !against.value;
    view.value.textContent = number(threshold, 2);
    showCurl({ method: "GET", path: wanted() });
    attempt(form, catchUp);
  }

  slider.addEventListener("input", () => {
    threshold = slider.valueAsNumber;
    if (!multiclass) shared.set(threshold);
  });
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  update();
}

function rate(name, value) {
  const shown = name === "f1" ? number(value) : percent(value);
  return element("div", {}, element("dt", { class: "note" }, metricName(name)), element("dd", {}, shown));
}

function matrix({ classes, matrix: counts }) {
  const heading = (scope, words, label) =>
    element("th", { scope, title: label }, element("span", { class: "note" }, words), " ", String(label));
  const head = element("tr", {}, element("td"), classes.map((label) => heading("col", "Predicted", label)));
  const rows = counts.map((row, actual) => {
    const total = row.reduce((sum, amount) => sum + amount, 0);
    const cells = row.map((amount, predicted) => {
      const cell = element("td", { class: predicted === actual ? "right" : "wrong" }, number(amount));
      cell.style.setProperty("--share", total ? amount / total : 0);
      return cell;
    });
    return element("tr", {}, heading("row", "Actual", classes[actual]), cells);
  });
  const grid = element("table", { class: "matrix" }, element("thead", {}, head), element("tbody", {}, rows));
  return scrolling("Confusion matrix", grid);
}
