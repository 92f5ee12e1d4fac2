// How a retrained version did against the champion, in plain words.

import { get, unlessRefused } from "../common/api.js";
import { element, link, paragraph } from "../common/dom.js";
import { count, metricName, modelName, number } from "../common/format.js";

export async function challengeInWords(model) {
  const { champion: id, metric, n, values, difference, ci, better, promoted } = model.challenge;
  const champion = await get(`models/${id}`).catch(unlessRefused);
  const [ours, theirs] = [modelName(model), champion ? modelName(champion) : "a version that has been deleted"];
  let verdict = ci ? "was not clearly different from" : "could not be tested against";
  if (better) verdict = better === id ? "did worse than" : "did better than";
  const scores = `${metricName(metric)} was ${number(values[1], 4)} for ${ours} and ${number(values[0], 4)} for ${theirs}`;
  // The service subtracts the new version's value from the champion's.
  const doubt = ci ? ` That is a change of ${number(-difference)} (interval ${number([-ci[1], -ci[0]])}).` : "";
  return [
    paragraph(element("strong", {}, link(`#/models/${model.id}`, ours), ` ${verdict} ${theirs}`)),
    n > 0 && paragraph(`${scores}, on the latest ${count(n, "row")}, which were held out from both.${doubt}`),
    paragraph(promoted ? "It was promoted." : "It was not promoted."),
  ];
}
