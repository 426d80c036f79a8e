"use strict";
// Replaces each part marked data-live when the server's has changed, and leaves the rest as the reader has it.
const parts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(parts(document).map((part) => [part.id, part.innerHTML]));

async function look() {
  const response = await fetch(location.pathname);
  if (response.redirected) return location.assign(response.url); // the session has ended
  if (!response.ok) throw new Error(response.statusText);
  for (const part of parts(new DOMParser().parseFromString(await response.text(), "text/html"))) {
    if (served.get(part.id) === part.innerHTML) continue;
    served.set(part.id, part.innerHTML);
    document.getElementById(part.id).replaceChildren(...part.childNodes);
  }
}

async function watch() {
  if (!document.hidden) document.getElementById("offline").hidden = await look().then(() => true, () => false);
  setTimeout(watch, 2000);
}
setTimeout(watch, 2000);
