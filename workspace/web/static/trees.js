// Fetches a branch of a JSON tree when it is opened. If that fails, its link stays and leads to the branch's own page.
async function load(link, replaced) {
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  try {
    const address = new URL(link.href);
    address.searchParams.set("part", "1");
    const response = await fetch(address);
    const parsed = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok && !parsed.querySelector("main")) replaced.replaceWith(...parsed.body.children);
  } finally {
    link.ariaBusy = null;
  }
}

export function growOnDemand(tree) {
  tree.addEventListener("toggle", event => {
    const link = event.target.querySelector(":scope > [data-branch]");
    if (event.target.open && link) load(link, link);
  }, true);
  tree.addEventListener("click", event => {
    if (event.target.matches("[data-more] > [data-branch]")) {
      event.preventDefault();
      load(event.target, event.target.parentElement);
    }
  });
}
