// Keeps the part of the page marked #live up to date. Everything else works without scripts.
setInterval(async () => {
  const live = document.getElementById("live");
  const inUse = () =>
    live.contains(document.activeElement) ||
    !getSelection().isCollapsed ||
    [...live.querySelectorAll(".scroll")].some((table) => table.scrollLeft);
  if (document.hidden) return;
  try {
    const reply = await fetch(location.href);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const fresh = page.getElementById("live").childNodes;
    if (!inUse()) live.replaceChildren(...fresh);
  } catch {
    document.getElementById("out-of-date").hidden = false;
  }
}, 10_000);
