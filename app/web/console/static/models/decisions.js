// The confusion matrix, which follows the threshold.

import { Problem, call } from "../common/api.js";
import { curlBox } from "../common/curl.js";
import { element, fill, option, slots } from "../common/dom.js";
import { exact, metricName, number, percent } from "../common/format.js";
import { attempt, clearProblem, showProblem } from "../common/forms.js";
import { scrolling } from "../common/table.js";

const RATES = ["accuracy", "precision", "recall", "f1"];

/** Of two classes, it sets the page's threshold, `shared`. */
export function setUpDecisions(form, model, shared) {
  const view = slots(form);
  const [typed, slider] = view.threshold.querySelectorAll("input");
  const against = form.querySelector("select");
  const showCurl = curlBox(view.curl);
  const multiclass = model.classes.length > 2;
  against.closest(".field").hidden = !multiclass;
  against.append(...model.classes.map((label) => option(label, `${label} against the rest`)));
  let threshold;

  /** `source` is the control that it came from, which is left as it is. */
  function set(value, source) {
    threshold = value;
    if (source !== typed) typed.value = exact(value);
    if (source !== slider) slider.value = Math.min(Math.max(Math.log(value / (1 - value)), slider.min), slider.max);
    slider.setAttribute("aria-valuetext", exact(value));
    if (!multiclass) shared.set(value);
    update();
  }

  function wanted() {
    const query = new URLSearchParams({ ...(against.value && { class: against.value }), threshold });
    return `models/${model.id}/confusion-matrix${view.threshold.hidden ? "" : `?${query}`}`;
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
    view.threshold.hidden = multiclass && !against.value;
    clearProblem(form);
    showCurl({ method: "GET", path: wanted() });
    attempt(form, catchUp);
  }

  slider.addEventListener("input", () => set(ofLogOdds(slider.valueAsNumber), slider));
  typed.addEventListener("input", () => {
    const value = Number(typed.value.trim().replace(",", ".") || NaN);
    if (value >= 0 && value <= 1) return set(value, typed);
    const detail = `Give a number from 0 to 1. Until then it is ${exact(threshold)}.`;
    showProblem(form, new Problem({ detail, field: "threshold" }));
  });
  view.reset.addEventListener("click", () => set(shared.own));
  against.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  set(shared.own);
}

/** Rounded to two digits of its distance from 0 or 1, whichever is nearer. */
function ofLogOdds(logOdds) {
  const distance = Number((1 / (1 + Math.exp(Math.abs(logOdds)))).toPrecision(2));
  return Number(exact(logOdds > 0 ? 1 - distance : distance));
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
