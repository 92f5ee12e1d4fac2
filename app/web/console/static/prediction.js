// A form with a control for each of a model's inputs.

import { call } from "./api.js";
import { mirrorAsCurl } from "./curl.js";
import { element, fill, note, option, slots, warningList } from "./dom.js";
import { modelName, number, percent } from "./format.js";
import { onSubmit } from "./forms.js";

const SHOWN_CLASSES = 5;

/** `example` is a row of the training data, if that is still there. */
export function setUpPrediction(form, model, example = {}) {
  const view = slots(form);
  const controls = model.inputs.map((input) => controlFor(input, example[input.name]));
  const field = (input, place) =>
    element("label", { class: "field" }, element("span", { title: input.name }, input.name), controls[place]);
  fill(view.inputs, model.inputs.map(field));

  function request() {
    const row = Object.fromEntries(model.inputs.map((input, place) => [input.name, valueOf(input, controls[place])]));
    return { method: "POST", path: "predict", json: { model: modelName(model), rows: [row] } };
  }

  mirrorAsCurl(form, request);
  onSubmit(form, async () => {
    fill(view.answer);
    fill(view.answer, answer(model, await call(request())));
  });
}

function levelsOf(input) {
  return input.type === "boolean" ? [false, true] : input.levels;
}

function controlFor(input, value) {
  const name = `rows.0.${input.name}`;
  const levels = levelsOf(input);
  if (levels) {
    const options = levels.map((level, place) => option(place, String(level)));
    const select = element("select", { name }, options, option("", "(blank)"));
    select.selectedIndex = Math.max(0, levels.indexOf(value));
    return select;
  }
  const range = input.type === "numeric" && input.min != null ? number([input.min, input.max]) : "";
  const placeholder = input.type === "datetime" ? "2024-01-31" : range;
  return element("input", { name, value: value ?? "", placeholder, autocomplete: "off" });
}

/** What is not a number is sent as typed, for the service to judge. */
function valueOf(input, control) {
  const text = control.value.trim();
  if (text === "") return null;
  if (levelsOf(input)) return levelsOf(input)[text];
  return input.type === "numeric" && Number.isFinite(Number(text)) ? Number(text) : text;
}

function answer(model, reply) {
  const [predicted] = reply.predictions;
  const shown = reply.classes ? String(predicted) : number(predicted, 5);
  const original = reply.back_transformed && ` is ${number(reply.back_transformed[0], 5)} back-transformed`;
  const threshold = reply.threshold != null && ` at the model’s threshold of ${number(reply.threshold, 2)}`;
  return [
    element("p", {}, note(`${model.spec.target} `), element("strong", {}, shown), note(original, threshold)),
    reply.classes && probabilities(reply.classes, reply.probabilities[0]),
    warningList(reply.warnings),
  ];
}

function probabilities(classes, shares) {
  const likeliest = classes.map((label, place) => [String(label), shares[place]]).sort((a, b) => b[1] - a[1]);
  const bar = ([label, share]) => [
    element("span", {}, label),
    element("progress", { max: 1, value: share, "aria-hidden": true }),
    element("span", { class: "numeric" }, percent(share)),
  ];
  return element("div", { class: "bars" }, likeliest.slice(0, SHOWN_CLASSES).map(bar));
}
