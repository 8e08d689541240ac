// Keeps the part of the page marked #live up to date. Everything else works without scripts.
setInterval(async () => {
  const live = document.getElementById("live");
  if (document.hidden || live.contains(document.activeElement) || !getSelection().isCollapsed) return;
  try {
    const reply = await fetch(location.href);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    live.replaceChildren(...page.getElementById("live").childNodes);
  } catch {
    document.getElementById("out-of-date").hidden = false;
  }
}, 10_000);
