// The form that trains a model on a dataset.

import { Problem, get } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { fill, option, slots } from "../common/dom.js";
import { checklist } from "../common/finding.js";
import { modelName } from "../common/format.js";
import { jsonOrText, setValues, showFieldsFor, valuesOf } from "../common/forms.js";
import { offerLosses } from "./losses.js";

const DIRECTIONS = ["increasing", "decreasing"];

/** What a model was asked with. The names of columns come from its spec, where they are exact. */
export function settingsOf({ request, spec }) {
  const { dataset, ...asked } = request;
  const exact = ["target", "exclude", "monotone"].filter((name) => asked[name]).map((name) => [name, spec[name]]);
  // The form starts from `auto`, but a request that names no kind is for a linear model.
  return { ...asked, ...Object.fromEntries(exact), model: { type: "linear", ...asked.model } };
}

/**
 * Returns `{settings(), checkedRequest()}`. `earlier` are settings to begin from.
 * `reading()` gives the options with which to read the file again first, if there are any.
 */
export function setUpTraining(form, dataset, earlier, reading) {
  const view = slots(form);
  const { name, spec, weight, exposure, target: [column, expression] } = form.elements;
  const namesOf = (...types) => dataset.columns.filter(({ type }) => types.includes(type)).map((one) => one.name);
  const names = dataset.columns.map((one) => one.name);
  const isTargetLost = earlier && !earlier.target && !earlier.formula;
  fill(column, isTargetLost && option("", "Choose one"), names.map((one) => option(one)));
  for (const field of ["cv.column", "inference.cluster"]) {
    form.elements[field].append(...names.map((one) => option(one)));
  }
  for (const select of [weight, exposure]) select.append(...namesOf("numeric").map((one) => option(one)));

  const fresh = { target: names.at(-1), name: suggestedName(dataset.name ?? "") };
  const { exclude, monotone = {}, ...values } = earlier ?? fresh;
  const rest = setValues(form, values);
  if (Object.keys(rest).length > 0) {
    spec.value = JSON.stringify(rest);
    spec.closest("details").open = true;
  }
  const excluded = checklist(view.exclude, names, exclude);
  const going = DIRECTIONS.map((direction) => {
    const ticked = Object.keys(monotone).filter((one) => monotone[one] === direction);
    return checklist(view[direction], dataset.columns.filter(hasOrder).map((one) => one.name), ticked);
  });
  const more = () => jsonOrText(spec.value.trim() || "{}");

  function chosen() {
    const left = excluded();
    const directions = DIRECTIONS.flatMap((direction, place) => going[place]().map((one) => [one, direction]));
    return {
      ...valuesOf(form),
      ...(left.length > 0 && { exclude: left }),
      ...(directions.length > 0 && { monotone: Object.fromEntries(directions) }),
    };
  }

  const settings = () => (isObject(more()) ? merged(chosen(), more()) : chosen());
  const source = () => ({ dataset: dataset.id, reading: reading() || undefined });
  const request = () => ({ method: "POST", path: "models", json: { ...settings(), ...source() } });

  function checkedRequest() {
    if (!isObject(more())) throw new Problem({ detail: 'Give a JSON object, such as {"seed": 1}.', field: "spec" });
    const [twice] = conflicts(chosen(), more());
    if (twice) throw new Problem({ detail: `This sets \`${twice}\` otherwise than the form does.`, field: "spec" });
    const both = going[0]().find((one) => going[1]().includes(one));
    if (both) throw new Problem({ detail: `“${both}” is ticked for both directions.`, field: "monotone" });
    return request();
  }

  function showWhatGivesTheTarget() {
    expression.disabled = Boolean(more()?.formula);
    column.disabled = expression.disabled || expression.value.trim() !== "";
  }

  showFieldsFor(form.elements["model.type"]);
  form.addEventListener("input", showWhatGivesTheTarget);
  showWhatGivesTheTarget();
  offerLosses(form, () => (reading() ? null : dataset.columns.find((one) => one.name === settings().target)));
  tellOfEarlierVersions(name, view.version);
  mirrorAsCurl(form, request);
  return { settings, checkedRequest };
}

function tellOfEarlierVersions(input, slot) {
  async function update() {
    const name = input.value.trim();
    const query = new URLSearchParams({ name, status: "ready", limit: 1 });
    const found = name && (await get(`models?${query}`).catch(() => null));
    if (name !== input.value.trim()) return;
    const newest = found?.items?.[0];
    const takeover = `Callers of “${name}” will get this model instead, unless its prod alias is set.`;
    fill(slot, newest && `${modelName(newest)} predicts “${newest.target}”. ${takeover}`);
  }
  input.addEventListener("input", update);
  update();
}

function hasOrder({ type, spelling }) {
  return type === "numeric" || type === "datetime" || Boolean(spelling.order);
}

/** A valid model name from a file's name. */
function suggestedName(file) {
  const name = file.toLowerCase().split(".")[0].replace(/[^a-z0-9_]+/g, "-").replace(/^[^a-z]+|-$/g, "");
  return name.slice(0, 40);
}

function isObject(value) {
  return value?.constructor === Object;
}

function merged(base, more) {
  const both = ([name, value]) => [name, isObject(base[name]) && isObject(value) ? merged(base[name], value) : value];
  return { ...base, ...Object.fromEntries(Object.entries(more).map(both)) };
}

/** The paths to which both give a value, and not the same one. */
function conflicts(base, more, path = "") {
  return Object.keys(more).filter((name) => Object.hasOwn(base, name)).flatMap((name) => {
    if (isObject(base[name]) && isObject(more[name])) return conflicts(base[name], more[name], `${path}${name}.`);
    return JSON.stringify(base[name]) === JSON.stringify(more[name]) ? [] : [`${path}${name}`];
  });
}
