// The page for a view that could not be built.

import { isAbandoned } from "./api.js";
import { showView } from "./dom.js";

/** Nothing is said of a view that was left, or that gave way to signing in. */
export function showFailure(error) {
  if (isAbandoned(error) || error.status === 401) return;
  showView("failure", "Not shown").problem.append(error.message);
}
