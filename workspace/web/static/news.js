// Announces that a page is out of date. It never changes the page: a person may be reading it, or aiming at a button.
const notice = document.querySelector(".news p");
const [words, link] = notice.children;
const title = document.title;

function announce(text, linkText = "", address = "") {
  notice.hidden = !text;
  if (words.textContent !== text) words.textContent = text;
  link.hidden = !linkText;
  if (link.textContent !== linkText) link.textContent = linkText;
  link.setAttribute("href", address);
  document.title = text ? `• ${title}` : title;
}

// What differs at each visit is no news.
function essence(part) {
  const copy = part.cloneNode(true);
  copy.querySelectorAll("time, [name=page], [data-no-news]").forEach(element => element.remove());
  return copy.innerHTML.trim();
}

function sentences(part) {
  const copy = part.cloneNode(true);
  copy.querySelectorAll("a").forEach(element => element.remove());
  return "quoted" in part.dataset ? copy.textContent.replace(/\s+/g, " ").trim() : "";
}

export function watch(main) {
  const shown = essence(document.querySelector("[data-watched]"));
  const editor = main.querySelector("form[data-draft]");
  let state = "none";

  async function ask() {
    const address = new URL(main.dataset.live, location);
    // A draft may have begun at an earlier version than the page did.
    if (editor && address.searchParams.has("since")) address.searchParams.set("since", editor.elements.if_version.value);
    const response = await fetch(address, { headers: { "X-Shown": state, Accept: "text/html" } });
    if (response.status === 204) return;
    state = response.headers.get("X-Shown") ?? "none";
    if (response.status === 401) {
      return announce("You are signed out.", "Sign in", `/login?next=${encodeURIComponent(location.pathname + location.search)}`);
    }
    if (response.status >= 500) throw new Error(response.statusText);
    const now = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-watched]");
    if (!now) return announce("What this page shows is gone.");
    if (essence(now) === shown) return announce("");
    if (editor && "quoted" in now.dataset) return announce(sentences(now) || "The file is free to be saved.");
    announce(sentences(now) || "This page has news.", "Show");
  }

  async function askInTurn() {
    const began = performance.now();
    try {
      if (!document.hidden) await ask();
    } catch {
      state = "none";
      announce("The server does not answer. This page may be out of date.");
    }
    setTimeout(askInTurn, Math.max(1000, 5 * (performance.now() - began)));
  }

  link.addEventListener("click", event => {
    if (link.getAttribute("href")) return;
    event.preventDefault();
    location.reload();  // which keeps the place to which the page is scrolled
  });
  setTimeout(askInTurn, editor ? 0 : 1000);
}
