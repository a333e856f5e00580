// The pages work without script. It adds news, drafts, the progress of uploads, trees that open in place, and keys.
import { keepDraft, forgetSavedDraft } from "./drafts.js";
import { watch } from "./news.js";
import { growOnDemand } from "./trees.js";
import { uploadWithProgress } from "./uploads.js";

const main = document.querySelector("main");
const done = document.querySelector("[data-done]");

forgetSavedDraft(done?.dataset.done);
if (done) {  // a reload must not say it again
  const address = new URL(location);
  for (const name of ["done", "count", "skipped"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}
if (main.dataset.live) watch(main);  // first, since it takes the page as the server made it
main.querySelectorAll("form[data-draft]").forEach(keepDraft);
main.querySelectorAll("form[data-upload]").forEach(uploadWithProgress);
main.querySelectorAll(".tree").forEach(growOnDemand);

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(except) && !menu.querySelector("[aria-busy]")) menu.open = false;
  }
}

addEventListener("click", event => closeMenus(event.target));

addEventListener("keydown", event => {
  if (event.key === "Escape") {
    closeMenus(null);
  } else if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.querySelector("[role=search] input")?.focus();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("[data-submits]")) {
    event.target.form.requestSubmit();
  }
});
