// Reading a form's controls, and putting the API's messages beside them.

import { isAbandoned } from "./api.js";
import { element, fill, option, slots } from "./dom.js";
import { quoted } from "./format.js";
import { controlNames, inWords } from "./messages.js";

const busy = new WeakSet();
let messages = 0;

/** Text that is not JSON is sent as it is, for the service to say what is wrong with it. */
export function jsonOrText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Text in quotes, or up to a comma. One between two digits is a decimal mark, as in -999,0. */
const ITEM = /\s*(?:"(?<double>(?:[^"]|"")*)"|'(?<single>[^']*)'(?=\s*(?:,|$))|(?<bare>(?:\d,(?=\d)|[^,])+))/g;

/** The service's advice has lists in brackets, which may be typed as they are. */
function listOf(text) {
  const found = [...text.replace(/^\[(.*)\]$/s, "$1").matchAll(ITEM)].map(({ groups }) => groups);
  const unquoted = ({ double, single, bare }) => double?.replaceAll('""', '"') ?? single ?? bare.trim();
  return found.map(unquoted).filter(Boolean);
}

function asItem(item) {
  return /[,"'[\]]/.test(item) ? `"${item.replaceAll('"', '""')}"` : item;
}

export function linesOf(text) {
  return text.split("\n").map((line) => line.trim()).filter(Boolean);
}

const spelt = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** By a control's `data-kind`: from its text to a value, and back. */
const KINDS = {
  text: { read: (text) => text, write: spelt },
  json: { read: jsonOrText, write: spelt },
  list: { read: listOf, write: (list) => list.map(asItem).join(", ") },
  lines: { read: linesOf, write: (list) => list.join("\n") },
  "name-or-list": { read: (text) => (text.startsWith('["') ? jsonOrText(text) : text), write: spelt },
};

/** Under a list that is being typed, says how it is understood. */
export function echoList({ target: control }) {
  if (control.getAttribute("data-kind") !== "list") return;
  const list = listOf(control.value.trim());
  control.parentElement.querySelector(".echo")?.remove();
  const words = list.length > 0 && `Read as ${quoted(list)}`;
  control.after(element("span", { class: "echo note", "aria-hidden": true }, words));
}

/** The controls that apply and are filled in, nested by the dots in their names. */
export function valuesOf(form) {
  const values = {};
  for (const control of form.querySelectorAll("[data-kind]:enabled")) {
    const text = control.options ? control.value : control.value.trim();
    if (text === "" || control.closest(".field").hidden) continue;
    const path = control.name.split(".");
    const parent = path.slice(0, -1).reduce((object, name) => (object[name] ??= {}), values);
    parent[path.at(-1)] = KINDS[control.dataset.kind].read(text);
  }
  return values;
}

/** The reverse of `valuesOf`. Returns those of `values` that no control holds. */
export function setValues(form, values) {
  const rest = structuredClone(values);
  for (const control of form.querySelectorAll("[data-kind]")) {
    const [section, name] = control.name.includes(".") ? control.name.split(".") : [null, control.name];
    const parent = section ? rest[section] : rest;
    if (parent?.[name] == null) continue;
    const text = KINDS[control.dataset.kind].write(parent[name]);
    if (text !== control.dataset.default) {
      if (control.options && ![...control.options].some(({ value }) => value === text)) control.append(option(text));
      control.value = text;
      control.closest("details")?.setAttribute("open", "");
    }
    delete parent[name];
    if (section && Object.keys(parent).length === 0) delete rest[section];
  }
  return rest;
}

/** Shows only the fields and the options that are for the kind that `select` has. */
export function showFieldsFor(select) {
  function update() {
    for (const field of select.form.querySelectorAll("[data-only]")) {
      field.hidden = !field.dataset.only.split(" ").includes(select.value);
      // An option that is hidden would stay chosen.
      if (field.hidden && field.selected) field.closest("select").value = "";
    }
  }
  select.addEventListener("input", update);
  update();
}

/** Returns the function that gives the chosen file. Until there is one, an empty `example` stands in the curl command. */
export function chosenFile(form, example) {
  const picker = form.elements.file;
  // Choosing the same file again must count as a choice, for it may have been mended since.
  picker.addEventListener("click", () => (picker.value = ""));
  return () => picker.files[0] ?? new File([], example);
}

/** Submitting puts what `action` gives in the form's answer, which goes as soon as the form is changed. */
export function answerOnSubmit(form, action) {
  const { answer } = slots(form);
  let changes = 0;
  form.addEventListener("input", () => {
    changes += 1;
    fill(answer);
  });
  onSubmit(form, async () => {
    const asked = changes;
    fill(answer);
    const content = await action();
    if (asked === changes) fill(answer, content);
  });
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, () => action(event.submitter));
  });
}

/** Runs a form's action, one at a time, and shows what goes wrong. */
export async function attempt(form, action) {
  if (busy.has(form)) return;
  busy.add(form);
  form.classList.add("busy");
  clearProblem(form);
  try {
    await action();
  } catch (error) {
    if (!isAbandoned(error)) showProblem(form, error);
  } finally {
    busy.delete(form);
    form.classList.remove("busy");
  }
}

export function clearProblem(form) {
  for (const message of form.querySelectorAll(".field > .error")) message.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
  slots(form).problem?.replaceChildren();
}

export function showProblem(form, problem) {
  clearProblem(form);
  const errors = problem.errors?.length ? problem.errors : [{ field: "", message: problem.message }];
  const placed = errors.map((error) => ({ ...error, control: controlFor(form, error.field) }));
  for (const { control, field, message } of placed) {
    if (control) showBeside(control, message);
    else slots(form).problem.append(...inWords(message === problem.message ? message : `\`${field}\`: ${message} `));
  }
  const control = placed.find((error) => error.control)?.control;
  control?.focus({ preventScroll: true });
  // It may be far from the button that was pressed.
  (control?.closest(".field") ?? slots(form).problem).scrollIntoView({ block: "nearest" });
}

/** The control of that name, else one within that field or around it. */
function controlFor(form, field) {
  const all = [...form.querySelectorAll(".field [name]:enabled, .field[name]")];
  const controls = all.filter((control) => !control.closest(".field").hidden);
  const related = ({ name }) => name.startsWith(`${field}.`) || field.startsWith(`${name}.`);
  const named = controlNames(field).map((wanted) => controls.find(({ name }) => name === wanted));
  return named.find(Boolean) ?? controls.find(related);
}

function showBeside(control, words) {
  const message = element("span", { class: "error", role: "alert", id: `message-${++messages}` }, inWords(words));
  control.closest(".field").append(message);
  control.closest("details")?.setAttribute("open", "");
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-describedby", message.id);
}
