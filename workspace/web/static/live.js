// Pages work without this. It keeps them current, asks before what cannot be undone, and binds "/" to the search.
const main = document.querySelector("main");
let state = "", html = main.innerHTML;

const isInUse = () =>
  main.querySelector("form:focus-within, .menu[open]") ||
  [...main.querySelectorAll("textarea, input:not([type=checkbox])")].some(field => field.value !== field.defaultValue) ||
  !getSelection().isCollapsed;

function replace(next) {
  const open = [...main.querySelectorAll(".tree details")].map(one => one.open);
  const focused = main.contains(document.activeElement) && document.activeElement.getAttribute("href");
  html = next.innerHTML;
  main.replaceChildren(...next.childNodes);
  main.querySelectorAll(".tree details").forEach((one, at) => { one.open = open[at] ?? one.open; });
  if (focused) [...main.querySelectorAll("a")].find(one => one.getAttribute("href") === focused)?.focus();
}

async function refresh() {
  const began = performance.now();
  try {
    if (!document.hidden && !isInUse()) {
      const response = await fetch(location.href, { headers: { "X-Shown": state || "none", Accept: "text/html" } });
      if (response.status !== 204) {
        const next = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
        if (!isInUse()) {
          if (next && next.innerHTML !== html) replace(next);
          state = response.headers.get("X-Shown");
        }
      }
    }
    document.getElementById("offline").hidden = true;
  } catch {
    document.getElementById("offline").hidden = false;
  }
  setTimeout(refresh, Math.max(1000, 5 * (performance.now() - began)));
}

if ("live" in main.dataset) setTimeout(refresh, 1000);

addEventListener("submit", event => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

addEventListener("keydown", event => {
  if (event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    document.getElementById("search")?.focus();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
    event.target.form.requestSubmit();
  }
});
