// A request as a command for a POSIX shell.

import { apiKey, formFields, urlOf } from "./api.js";
import { fill, fromTemplate, slots } from "./dom.js";

function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

// curl has a syntax of its own within -F, where a comma or a semicolon would end the file's name.
function formArgument([name, value]) {
  if (!(value instanceof File)) return `--form-string ${quoted(`${name}=${value}`)}`;
  const file = /^[\w.-]+$/.test(value.name) ? value.name : `"${value.name.replace(/["\\]/g, "\\$&")}"`;
  return `-F ${quoted(`${name}=@${file}`)}`;
}

function command({ method, path, json, form = {}, headers = {} }) {
  const lines = [`curl ${method === "PUT" ? "-X PUT " : ""}${quoted(urlOf(path))}`];
  // The key itself stays off the screen and the clipboard.
  if (apiKey.get()) lines.push('-H "Authorization: Bearer $BETAHAT_API_KEY"');
  for (const header of Object.entries(headers)) lines.push(`-H ${quoted(header.join(": "))}`);
  if (json) lines.push(`--json ${quoted(JSON.stringify(json))}`);
  return [...lines, ...formFields(form).map(formArgument)].join(" \\\n  ");
}

/** Puts a folded command in `slot`, and returns the function that gives it its request. */
export function curlBox(slot) {
  const box = slots(fill(slot, fromTemplate("curl")));
  box.copy.addEventListener("click", () => {
    getSelection().selectAllChildren(box.command);
    // navigator.clipboard is absent over plain HTTP, which is how a service on a private network is often reached.
    box.copy.textContent = document.execCommand("copy") ? "Copied" : "Copy";
  });
  return (request) => {
    box.command.textContent = command(request);
    box.copy.textContent = "Copy";
  };
}

/** Keeps a form's command in step with its controls. */
export function mirrorAsCurl(form, request) {
  const show = curlBox(slots(form).curl);
  form.addEventListener("input", () => show(request()));
  show(request());
}
