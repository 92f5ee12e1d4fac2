// A form with a control for each of a model's inputs.

import { call } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, note, option, slots } from "../common/dom.js";
import { sifter } from "../common/finding.js";
import { exact, modelName, number, percent } from "../common/format.js";
import { answerOnSubmit, valuesOf } from "../common/forms.js";
import { warningList } from "../common/messages.js";
import { table } from "../common/table.js";

const SHOWN_CLASSES = 5;

/** `options()` gives more of the request. `example` is a row of the training data, if that is still there. */
export function setUpPrediction(form, model, options, example = {}) {
  const view = slots(form);
  const controls = model.inputs.map((input) => controlFor(input, example[input.name]));
  const field = (input, place) =>
    element("label", { class: "field" }, element("span", { title: input.name }, input.name), controls[place]);
  const fields = model.inputs.map(field);
  fill(view.inputs, fields);
  fill(view.finder, sifter("Find an input", model.inputs.map((input) => input.name), fields));

  const byWord = model.effects?.some(({ term }) => term.startsWith("words(")) && { explain: true };

  function request() {
    const row = Object.fromEntries(model.inputs.map((input, place) => [input.name, valueOf(input, controls[place])]));
    const json = { model: modelName(model), rows: [row], ...byWord, ...valuesOf(form), ...options() };
    return { method: "POST", path: "predict", json };
  }

  mirrorAsCurl(form, request);
  answerOnSubmit(form, async () => answer(model, await call(request()).catch(aboutOneRow)));
}

/** Its number, and how to pass over it, say nothing here. */
function withoutRow(message) {
  return message.replace(/^Row 0: | `skip_bad_rows`.*$/g, "");
}

function aboutOneRow(problem) {
  problem.message = withoutRow(problem.message);
  for (const error of problem.errors ?? []) error.message = withoutRow(error.message);
  throw problem;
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
  const shown = reply.classes && predicted != null ? String(predicted) : number(predicted, 5);
  const whose = reply.threshold === model.threshold ? "the model’s" : "your";
  const threshold = reply.threshold != null && ` at ${whose} threshold of ${exact(reply.threshold)}`;
  const within = (ends) => ends?.[0] && ` interval ${number(ends[0], 5)}`;
  const line = (name, value, remark) => element("p", {}, note(`${name} `), element("strong", {}, value), note(remark));
  const original = reply.back_transformed?.[0];
  return [
    original != null && line("On its own scale", number(original, 5), within(reply.back_transformed_intervals)),
    line(model.spec.target, shown, threshold || within(reply.intervals)),
    reply.points?.[0] != null && line("Points", number(reply.points[0])),
    reply.probabilities?.[0] && probabilities(reply.classes, reply.probabilities[0]),
    reply.explanations?.[0]?.words?.length > 0 && wordsTable(reply.explanations[0].words),
    reply.reasons?.[0] && reasonsTable(reply.reasons[0]),
    warningList(reply.warnings.map((warning) => ({ ...warning, message: withoutRow(warning.message) }))),
  ];
}

function reasonsTable(reasons) {
  const columns = [
    { title: "Reason", cell: (one) => one.input },
    { title: "Value", cell: (one) => String(one.value ?? "(blank)") },
    { title: "Adds to the score", numeric: true, cell: (one) => number(one.contribution) },
  ];
  return reasons.length > 0 ? table("Reasons", columns, reasons) : note("No input raises it above the average row.");
}

function wordsTable(words) {
  const columns = [
    { title: "Word", cell: (one) => one.word },
    { title: "In", cell: (one) => one.input },
    { title: "Adds to the score", numeric: true, cell: (one) => number(one.contribution) },
  ];
  return table("Words", columns, words, { shown: 8 });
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
