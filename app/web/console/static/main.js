// Which view the address means.

import { abandonCalls, apiKey, get } from "./common/api.js";
import { showFailure } from "./common/failure.js";
import { echoList } from "./common/forms.js";
import { isUploading } from "./common/work.js";
import { showDataset } from "./data/dataset.js";
import { showStart } from "./data/start.js";
import { showModels } from "./models/list.js";
import { showModel } from "./models/model.js";
import { showSignIn } from "./sign-in.js";

const ADDRESS = /^#\/(datasets|models)(?:\/(\w[\w:@-]*)(?:\?(?:like=(\w+)|section=(\w+)))?)?$/;
const signOut = document.getElementById("sign-out");

async function route() {
  abandonCalls();
  const [, collection = "datasets", id, like, section] = location.hash.match(ADDRESS) ?? [];
  for (const link of document.querySelectorAll("[data-collection]")) {
    link.setAttribute("aria-current", link.dataset.collection === collection);
  }
  signOut.hidden = !apiKey.get();
  try {
    // The style sheet hides what this role cannot use.
    document.body.dataset.role ??= (await get("caller")).role;
    if (collection === "models") await (id ? showModel(id, section) : showModels());
    else await (id ? showDataset(id, like) : showStart());
  } catch (error) {
    showFailure(error);
  }
}

function askForKey() {
  abandonCalls();
  apiKey.forget();
  delete document.body.dataset.role;
  signOut.hidden = true;
  showSignIn(route);
}

document.addEventListener("input", echoList);
signOut.addEventListener("click", askForKey);
window.addEventListener("key-needed", askForKey);
window.addEventListener("hashchange", (event) => {
  if (!isUploading() || confirm("Leaving stops the upload. Leave all the same?")) route();
  else history.replaceState(null, "", event.oldURL);
});
window.addEventListener("beforeunload", (event) => isUploading() && event.preventDefault());
route();
