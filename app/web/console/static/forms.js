// Reading a form's controls, and putting the API's messages beside them.

import { isAbandoned } from "./api.js";
import { element, slots } from "./dom.js";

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

/** The controls that are filled in, nested by the dots in their names. */
export function valuesOf(form) {
  const values = {};
  for (const control of form.querySelectorAll("[data-kind]")) {
    const text = control.value.trim();
    if (text === "") continue;
    const path = control.name.split(".");
    const parent = path.slice(0, -1).reduce((object, name) => (object[name] ??= {}), values);
    parent[path.at(-1)] = control.dataset.kind === "json" ? jsonOrText(text) : text;
  }
  return values;
}

export function onSubmit(form, action) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form, action);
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

function clearProblem(form) {
  for (const message of form.querySelectorAll(".field > .error")) message.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
  slots(form).problem?.replaceChildren();
}

function showProblem(form, problem) {
  const errors = problem.errors?.length ? problem.errors : [{ field: "", message: problem.message }];
  const placed = errors.map((error) => ({ ...error, control: controlFor(form, error.field) }));
  for (const { control, field, message } of placed) {
    if (control) showBeside(control, message);
    else slots(form).problem.append(message === problem.message ? message : `${field}: ${message} `);
  }
  placed.find((error) => error.control)?.control.focus();
}

/** The control of that name, else one within that field or around it. */
function controlFor(form, field) {
  const controls = [...form.querySelectorAll(".field [name], .field[name]")];
  const related = ({ name }) => name.startsWith(`${field}.`) || field.startsWith(`${name}.`);
  return controls.find(({ name }) => name === field) ?? controls.find(related);
}

function showBeside(control, words) {
  const message = element("span", { class: "error", role: "alert", id: `message-${++messages}` }, words);
  control.closest(".field").append(message);
  control.closest("details")?.setAttribute("open", "");
  control.setAttribute("aria-invalid", "true");
  control.setAttribute("aria-describedby", message.id);
}
