// A name's prediction log: starting and stopping it, its counts, and posting outcomes.

import { call, get, unlessAbsent } from "../common/api.js";
import { mirrorAsCurl } from "../common/curl.js";
import { element, fill, focusAround, paragraph, slots } from "../common/dom.js";
import { count, number, percent, quoted } from "../common/format.js";
import { answerOnSubmit, attempt, chosenFile, onSubmit, valuesOf } from "../common/forms.js";
import { warningList } from "../common/messages.js";
import { upload } from "../common/work.js";

/** `onChange()` is called when it has been started or stopped. Returns the function that shows it, and gives it. */
export function setUpLog(form, name, onChange) {
  const view = slots(form);
  const path = `logs/${name}`;
  const request = () => ({ method: "PUT", path, json: { key: "", ...valuesOf(form) } });
  form.elements.key.required = true;

  async function change(asked) {
    await call(asked);
    // The button is about to be hidden.
    focusAround(form);
    await onChange();
  }

  mirrorAsCurl(form, request);
  onSubmit(form, () => change(request()));
  view.stop.addEventListener("click", () => {
    const question = `Stop recording “${name}”, and delete all its recorded predictions and outcomes? This cannot be undone.`;
    if (confirm(question)) attempt(form, () => change({ method: "DELETE", path }));
  });

  return async () => {
    const log = await get(path).catch(unlessAbsent);
    view.starting.hidden = Boolean(log);
    view.counts.hidden = view.stop.hidden = !log;
    fill(view.state, log ? settings(log) : `Nothing is recorded. A log keeps what every version of “${name}” predicts.`);
    fill(view.counts, log && counts(log));
    fill(view.gaps, log && warningList(gaps(log)));
    return log;
  };
}

function settings({ name, key, time, keep_days: days }) {
  const dated = time ? `“${time}”` : "the clock";
  return `Recording every version of “${name}”. Rows are identified by “${key}”, dated by ${dated} and kept for ${count(days, "day")}.`;
}

function counts(log) {
  const figures = {
    Predictions: number(log.n_rows),
    Labelled: number(log.n_labelled),
    "Share labelled": percent(log.n_rows ? log.n_labelled / log.n_rows : null),
    Dropped: number(log.n_dropped),
  };
  return Object.entries(figures).map(([title, value]) => element("div", {}, element("dt", {}, title), element("dd", {}, value)));
}

function gaps(log) {
  const causes = {
    n_dropped: "could not be recorded.",
    n_without_key: "came without the key, and can get no outcome.",
    n_without_time: "came without a readable time, and went by the clock.",
  };
  const found = Object.keys(causes).filter((code) => log[code] > 0);
  return found.map((code) => ({ code, severity: "warning", message: `${count(log[code], "prediction")} ${causes[code]}` }));
}

export function setUpOutcomes(form, name, onPosted) {
  const file = chosenFile(form, "outcomes.csv");
  const request = () => ({ method: "POST", path: `logs/${name}/outcomes`, form: { file: file(), ...valuesOf(form) } });
  mirrorAsCurl(form, request);
  answerOnSubmit(form, async () => {
    const posted = await upload(form, request());
    const keys = quoted(posted.unmatched.slice(0, 5).map((key) => key ?? ""));
    onPosted();
    return [
      paragraph(element("strong", {}, `${count(posted.n_matched, "outcome")} matched.`)),
      posted.n_unmatched > 0 && paragraph(`Not kept: ${count(posted.n_unmatched, "row")} whose key is not in the log, such as ${keys}.`),
      posted.n_blank > 0 && paragraph(`${count(posted.n_blank, "row")} had no outcome, and changed nothing.`),
      warningList(posted.warnings),
    ];
  });
}
