// Long work: starting it once, following it with a progress bar and a cancel button, and deleting what it made.

import { Problem, call, get, unlessRefused } from "./api.js";
import { fill, fromTemplate, showView, slots } from "./dom.js";
import { sentenceCase } from "./format.js";
import { onSubmit } from "./forms.js";

const POLL_SECONDS = 0.3;
const RETRY_MS = 1000;

/** The last request that got no answer. Sent again, it must not start the work twice. */
let unanswered = null;
let uploads = 0;

export function isUploading() {
  return uploads > 0;
}

export function isUnfinished({ status }) {
  return status === "queued" || status === "running";
}

/** Why work that has ended is not ready. */
export function failureOf(resource) {
  return new Problem(resource.error ?? { detail: "Cancelled." });
}

/** Posts `request`, and resolves to the id of what it starts. */
export async function begin(form, request) {
  const asked = JSON.stringify([request, request.form?.file.name, request.form?.file.lastModified]);
  if (unanswered?.asked !== asked) unanswered = { asked, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const once = { ...request, path: `${request.path}?wait=0`, headers: { "Idempotency-Key": unanswered.key } };
  const { id } = await (request.form ? upload(form, once) : call(once)).catch((error) => {
    // Work that failed at once has an id too, and its page says why.
    if (error.id) return error;
    throw error;
  });
  unanswered = null;
  return id;
}

/** Sends a request that has a file, with a progress bar in `form`. */
export async function upload(form, request, options) {
  await requireUnchanged(request.form.file);
  const stop = new AbortController();
  const bar = progressBar(slots(form).progress, () => stop.abort());
  const onSent = (share) => bar.show(share < 1 ? "Uploading" : "Working", share);
  uploads += 1;
  try {
    return await call(request, { ...options, signal: stop.signal, onSent });
  } finally {
    uploads -= 1;
    bar.remove();
  }
}

/** A browser refuses to send a file that was saved again after it was chosen, as if the network had failed. */
async function requireUnchanged(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    const detail = "This file has changed or moved since it was chosen. Choose it again.";
    throw new Problem({ detail, field: "file" });
  }
}

/** The resource once its work has ended. Until then the page is its progress, which so outlives a reload. */
export async function whenEnded(collection, id, titleOf) {
  const resource = await get(`${collection}/${id}?wait=${POLL_SECONDS}`);
  if (!isUnfinished(resource)) return resource;
  return follow(showView("unfinished", titleOf(resource)).progress, `${collection}/${resource.id}`);
}

/** The same, with the progress in `slot`. It waits out a lost connection. */
export async function follow(slot, path) {
  let cancelled = false;
  const bar = progressBar(slot, () => (cancelled = true));
  try {
    for (;;) {
      try {
        if (cancelled) await call({ method: "POST", path: `${path}/cancel` });
        const resource = await get(`${path}?wait=${POLL_SECONDS}`);
        if (!isUnfinished(resource)) return resource;
        bar.show(sentenceCase(resource.stage ?? resource.status), resource.progress);
      } catch (error) {
        if (!(error instanceof Problem) || error.status < 500) throw error;
        bar.show("The service does not answer. Trying again");
        await new Promise((resume) => setTimeout(resume, RETRY_MS));
        // The view may have been left meanwhile.
        if (!slot.isConnected) throw new DOMException("Left", "AbortError");
      }
    }
  } finally {
    bar.remove();
  }
}

function progressBar(slot, onCancel) {
  const { stage, cancel } = slots(fill(slot, fromTemplate("progress")));
  const bar = slot.querySelector("progress");
  cancel.addEventListener("click", onCancel);
  stage.textContent = "Starting";
  slot.scrollIntoView({ block: "nearest" });
  return {
    show(words, share = bar.value) {
      // A screen reader would repeat a status that is set again.
      if (stage.textContent !== words) stage.textContent = words;
      bar.value = share;
    },
    remove: () => fill(slot),
  };
}

/** Starts work and follows it in `form`. Resolves to the resource, which is not kept unless it is ready. */
export async function completed(form, request, collection) {
  const path = `${collection}/${await begin(form, request)}`;
  const resource = await follow(slots(form).progress, path);
  if (resource.status === "ready") return resource;
  await discard(path);
  throw failureOf(resource);
}

/** For work that came to nothing. */
export function discard(path) {
  return call({ method: "DELETE", path }).catch(unlessRefused);
}

/** `question` says what goes with it. Afterwards the address becomes `next`. */
export function setUpDeletion(form, path, question, next) {
  onSubmit(form, async () => {
    if (!confirm(question)) return;
    await call({ method: "DELETE", path });
    location.replace(next);
  });
}
