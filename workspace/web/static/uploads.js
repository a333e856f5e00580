// Asks what to do with names that are taken before any bytes are sent, and shows how far the upload has come.
export function uploadWithProgress(form) {
  const files = form.elements.file;
  const choice = form.querySelector("[data-taken]");
  const progress = form.querySelector("[data-progress]");
  const failure = form.querySelector("[data-failure]");
  form.querySelector("[data-without-script]").remove();

  function explain(html, status) {
    const alert = new DOMParser().parseFromString(html, "text/html").querySelector("[role=alert]");
    return new Error(alert?.textContent ?? `Nothing was stored: the server answered ${status}.`);
  }

  async function takenNames() {
    const body = new FormData();
    body.set("do", "check");
    body.set("names", [...files.files].map(file => file.name).join("\n"));
    const response = await fetch(form.action, { method: "POST", body });
    if (!response.ok) throw explain(await response.text(), response.status);
    return response.json();
  }

  function send(body) {
    return new Promise((resolve, reject) => {
      const request = new XMLHttpRequest();  // since fetch reports no progress
      request.upload.onprogress = ({ loaded, total }) => {
        Object.assign(progress.querySelector("progress"), { max: total, value: loaded });
        progress.firstElementChild.textContent = loaded < total ? `${Math.floor(100 * loaded / total)} % sent` : "Storing…";
      };
      request.onload = () => request.status === 200 ? resolve(request.responseURL) : reject(explain(request.responseText, request.status));
      request.onerror = () => reject(new Error("The connection broke. Look at the folder to see whether the files were stored."));
      request.open("POST", form.action);
      progress.hidden = false;
      request.send(body);
    });
  }

  files.addEventListener("change", () => { choice.hidden = failure.hidden = true; });
  form.addEventListener("submit", async event => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    failure.hidden = true;
    try {
      const taken = event.submitter?.name === "taken" ? [] : await takenNames();
      choice.hidden = !taken.length;
      if (taken.length) {
        const names = taken.slice(0, 10).join(", ") + (taken.length > 10 ? ` and ${taken.length - 10} more` : "");
        choice.firstElementChild.textContent = `Nothing is stored yet. The folder has ${names} already.`;
      } else {
        location.assign(await send(new FormData(form, event.submitter)));
        return;  // the form stays busy until the next page is there
      }
    } catch (error) {
      progress.hidden = true;
      failure.textContent = error.message;
      failure.hidden = false;
    }
    form.ariaBusy = null;
  });
}
