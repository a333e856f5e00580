// Runs in a page. Follows every link and submits every form that can be reached from it, with the browser's own
// parser, form data, cookies and Origin. Links that differ only in values, as those of a text's lines do, are of one
// kind, and `most` of each kind are followed.
async ({ most }) => {
  const faults = [], visited = [], submitted = [], texts = [];
  const queue = [location.href], seen = new Set(queue), kinds = new Map(), changes = new Map();
  const NAMING = ["id", "status", "sheet", "queue", "label", "by", "at", "as"];
  // What takes pages away comes last, and a lock is released before its file is saved.
  const EARLY = ["Release", "Undo"], LATE = ["Restore all", "Retry all", "Move", "Forget", "Drop", "Delete", "Sign out"];
  let made = 0;

  async function open(address, options, source) {
    const response = await fetch(address, { ...options, headers: { Accept: "text/html" } });
    const isPage = response.headers.get("content-type")?.startsWith("text/html");
    const html = isPage ? await response.text() : "";
    const page = new DOMParser().parseFromString(html, "text/html");
    const alert = [...page.querySelectorAll("[role=alert]")].find(one => !one.closest("[hidden]"));
    if (source !== null && (!response.ok || alert)) {
      faults.push(`${response.status} at ${address} from ${source}: ${alert?.textContent.trim() ?? ""}`);
    }
    texts.push(html);
    return { page, address: response.url, ok: response.ok };
  }

  function enqueue(target, from) {
    const address = new URL(target, from), before = new URL(from).searchParams;
    address.hash = "";
    if (address.origin !== location.origin || seen.has(address.href)) return;
    const differing = [...address.searchParams].filter(([name, value]) => value && name !== "v" && before.get(name) !== value);
    const names = differing.map(([name, value]) => NAMING.includes(name) ? `${name}=${value}` : name);
    const kind = `${address.pathname} ${names.sort()}`;
    kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
    if (kinds.get(kind) > most) return;
    seen.add(address.href);
    queue.push([address.href, from]);
  }

  function filled(form, button) {
    const data = new FormData(form, button);
    for (const field of form.querySelectorAll("input:not([type=hidden], [type=checkbox]), textarea")) {
      if (field.type === "file") data.set(field.name, new File(["sent"], `sent-${++made}.txt`));
      else if (field.name === "name") data.set("name", `new-${++made}`);
      else if (field.name === "to") data.set("to", `${field.value}-${++made}`);
      else if (["content", "text", "result"].includes(field.name)) data.set(field.name, `${field.value}\nedited ${++made}`);
      else if (!field.value) data.set(field.name, field.type === "number" ? "2" : "north");
    }
    return data;
  }

  function* buttonsOfChanges(page, address) {
    for (const form of page.querySelectorAll("form[method=post]")) {
      const target = new URL(form.getAttribute("action"), address);
      const about = ["id", "path", "v"].map(name => form.querySelector(`[type=hidden][name=${name}]`)?.value);
      for (const button of form.querySelectorAll("button:not([type=button])")) {
        const label = button.textContent.replace("…", "").trim();
        yield { form, button, label, target, key: `${target.pathname} ${about} ${label}` };
      }
    }
  }

  async function followLinks() {
    while (queue.length) {
      const [wanted, source] = [queue.shift()].flat();
      const { page, address } = await open(wanted, {}, source ?? "the start");
      visited.push(wanted.slice(location.origin.length));
      for (const element of page.querySelectorAll("[href], [src]")) {
        const target = element.getAttribute("href") ?? element.getAttribute("src");
        if (target.startsWith("#") && !page.getElementById(decodeURIComponent(target.slice(1)))) faults.push(`no ${target} at ${address}`);
        enqueue(target, address);
      }
      const live = page.querySelector("[data-live]");
      if (live) enqueue(live.dataset.live, address);
      for (const form of page.querySelectorAll("form:not([method=post])")) {
        const target = new URL(form.getAttribute("action") ?? address, address);
        target.search = new URLSearchParams(filled(form));
        enqueue(target, address);
      }
      for (const { key, label } of buttonsOfChanges(page, address)) {
        if (!changes.has(key)) changes.set(key, { key, label, address, isSent: false });
      }
    }
  }

  async function submit({ form, button, label, target }, source) {
    const data = filled(form, button);
    const body = form.enctype === "multipart/form-data" ? data : new URLSearchParams(data);
    const answer = await open(target, { method: "POST", body }, label === "Sign out" ? null : `"${label}" on ${source}`);
    if (answer.page.querySelector("form.question")) {
      const question = [...buttonsOfChanges(answer.page, answer.address)].find(one => one.form.matches(".question"));
      await open(new URL(question.form.querySelector("a").getAttribute("href"), answer.address), {}, `"Cancel" after "${label}"`);
      return submit(question, `the question of ${source}`);
    }
    return answer;
  }

  function rank({ label }) {
    const among = labels => labels.findIndex(start => label.startsWith(start));
    return among(EARLY) >= 0 ? among(EARLY) - EARLY.length : among(LATE) + 1;
  }

  await followLinks();
  const counts = new Map();
  for (;;) {
    const [change] = [...changes.values()].filter(one => !one.isSent).sort((one, other) => rank(one) - rank(other));
    if (!change) break;
    change.isSent = true;
    // An earlier form may have taken this one away, or its page.
    const { page, address, ok } = await open(change.address, {}, null);
    const present = ok && [...buttonsOfChanges(page, address)].find(one => one.key === change.key);
    const kind = present && `${present.label} ${present.target.pathname.split("/")[1]} ${present.target.pathname.endsWith("/")}`;
    const leavesSomeForAll = /^(Restore|Retry)/.test(change.label);
    if (!present || counts.get(kind) >= (leavesSomeForAll ? 1 : most)) continue;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    const answer = await submit(present, address);
    submitted.push(change.label);
    for (const { key, label } of buttonsOfChanges(answer.page, answer.address)) {
      if (!changes.has(key)) changes.set(key, { key, label, address: answer.address, isSent: false });
    }
  }
  return { faults, visited, submitted, text: texts.join("\n") };
}
