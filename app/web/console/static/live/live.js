// The routine of a model in service: its log, its report, outcomes, retraining and going back.

import { getAll } from "../common/api.js";
import { fill, slots } from "../common/dom.js";
import { attempt, onSubmit } from "../common/forms.js";
import { setUpHistory } from "./history.js";
import { setUpLog, setUpOutcomes } from "./log.js";
import { setUpPerformance } from "./performance.js";
import { setUpRetraining, setUpTaking } from "./retraining.js";

/** `datasets` are all that are ready. */
export async function setUpLive(view, model, datasets) {
  const { name } = model;
  if (!name) {
    fill(slots(view.log).state, "A log records the versions of a name. Train with a name to keep one.");
    setUpRetraining(view.retraining, model, datasets, []);
    return;
  }
  const aliases = [...new Set(["prod", ...(await getAll("aliases", { name })).map(({ alias }) => alias)])];
  const showLog = setUpLog(view.log, name, show);
  const showPerformance = setUpPerformance(view.performance, name);
  const showHistory = setUpHistory(view.history, name, aliases);

  async function show() {
    const log = await showLog();
    view.performance.hidden = view.labelling.hidden = !log;
    // It takes seconds on a large log, and nothing need wait for it.
    if (log) showPerformance();
  }

  onSubmit(view.performance, show);
  setUpOutcomes(view.outcomes, name, () => attempt(view.performance, show));
  const pickDataset = setUpRetraining(view.retraining, model, datasets, aliases, showHistory);
  setUpTaking(view.taking, model, datasets, pickDataset);
  await Promise.all([show(), showHistory()]);
}
