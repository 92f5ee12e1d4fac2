// Which view the address means.

import { abandonCalls, apiKey, get, isAbandoned } from "./common/api.js";
import { showView } from "./common/dom.js";
import { isUploading } from "./common/work.js";
import { showDataset } from "./data/dataset.js";
import { showStart } from "./data/start.js";
import { showModels } from "./models/list.js";
import { showModel } from "./models/model.js";
import { showSignIn } from "./sign-in.js";

const ADDRESS = /^#\/(datasets|models)(?:\/(\w[\w:@-]*)(?:\?like=(\w+))?)?$/;
const signOut = document.getElementById("sign-out");

async function route() {
  abandonCalls();
  const [, section = "datasets", id, like] = location.hash.match(ADDRESS) ?? [];
  for (const link of document.querySelectorAll("[data-section]")) {
    link.setAttribute("aria-current", link.dataset.section === section);
  }
  signOut.hidden = !apiKey.get();
  try {
    // The style sheet hides what this role cannot use.
    document.body.dataset.role ??= (await get("caller")).role;
    if (section === "models") await (id ? showModel(id) : showModels());
    else await (id ? showDataset(id, like) : showStart());
  } catch (error) {
    if (isAbandoned(error) || error.status === 401) return;
    showView("failure", "Not shown").problem.append(error.message);
  }
}

function askForKey() {
  abandonCalls();
  apiKey.forget();
  delete document.body.dataset.role;
  signOut.hidden = true;
  showSignIn(route);
}

signOut.addEventListener("click", askForKey);
window.addEventListener("key-needed", askForKey);
window.addEventListener("hashchange", (event) => {
  if (!isUploading() || confirm("Leaving stops the upload. Leave all the same?")) route();
  else history.replaceState(null, "", event.oldURL);
});
window.addEventListener("beforeunload", (event) => isUploading() && event.preventDefault());
route();
