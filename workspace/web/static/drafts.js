// Keeps unsaved text in the browser, together with the version from which it began. The two are never parted.
const SENT = "workspace sent draft";

export function keepDraft(form) {
  const key = `workspace draft ${document.body.dataset.identity} ${form.dataset.draft}`;
  const field = form.querySelector("textarea");
  const version = form.elements.if_version;
  const notice = form.querySelector("[data-restored]");
  const stored = { text: field.value, version: version.value };
  const isUnsaved = "unsaved" in form.dataset;  // the server has sent the person's own text back

  function store() {
    try {
      if (field.value === stored.text && !isUnsaved) localStorage.removeItem(key);
      else localStorage.setItem(key, JSON.stringify({ text: field.value, version: version.value }));
      window.onbeforeunload = null;
    } catch {  // the browser's storage is full or off, so leaving would lose the text
      window.onbeforeunload = event => event.preventDefault();
    }
  }

  function show({ text, version: number }) {
    field.value = text;
    version.value = number;
  }

  const draft = isUnsaved ? null : read(key);
  if (draft && draft.text !== stored.text) {
    show(draft);
    notice.hidden = false;
  }
  if (draft || isUnsaved) store();
  field.addEventListener("input", store);
  notice.querySelector("button").addEventListener("click", () => {
    show(stored);
    store();
    location.reload();
  });
  form.addEventListener("submit", () => {
    window.onbeforeunload = null;
    try { sessionStorage.setItem(SENT, key); } catch { /* then no draft was kept either */ }
  });
}

// A draft goes only once the server has said that it was saved, or that its memory is forgotten.
export function forgetSavedDraft(done) {
  try {
    const key = sessionStorage.getItem(SENT);
    if (key && ["saved", "merged", "forgotten"].includes(done)) {
      localStorage.removeItem(key);
      sessionStorage.removeItem(SENT);
    }
  } catch { /* the browser's storage is off */ }
}

function read(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}
