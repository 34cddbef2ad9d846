// Keeps an unfinished run's page up to date. The page is patched and not replaced, so that focus,
// selection, scrolling and whatever the reader has opened all stay as they are.

const SHORTEST_PAUSE = 1500; // in milliseconds

const run = document.getElementById("run");

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const unused = new Set(old.childNodes);
  let previous = null;
  for (const wanted of [...fresh.childNodes]) {
    const same = (node) => node.nodeName === wanted.nodeName && node.id === wanted.id;
    const kept = [...unused].find(same);
    const node = kept ?? wanted;
    const next = previous ? previous.nextSibling : old.firstChild;
    // Moving a node would take its focus away, so the others are moved round it.
    if (node !== next && !node.contains(document.activeElement)) old.insertBefore(node, next);
    if (kept) patch(kept, wanted);
    unused.delete(kept);
    previous = node;
  }
  for (const node of unused) node.remove();
}

async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  patch(run, page.getElementById("run"));
}

let pause = SHORTEST_PAUSE;
while ("live" in run.dataset) {
  await new Promise((resume) => setTimeout(resume, pause));
  if (document.hidden || !document.getElementById("follow").checked) continue;
  const started = performance.now();
  await refresh().catch(() => document.getElementById("stale").removeAttribute("hidden"));
  // A long run is slow to read, and watching it must not keep the server busy.
  pause = Math.max(SHORTEST_PAUSE, 5 * (performance.now() - started));
}
