// Comforts: the theme, forms that answer as you type, and a page that stays fresh on a wall.
// Every page works without them.
"use strict";
(() => {
  const REFRESH_MS = 30_000;
  const root = document.documentElement;
  const repaint = () => dispatchEvent(new Event("repaint"));
  let latest = 0;
  let typing;
  let postponed = 0;

  function remembered(theme) {
    try {
      if (theme) localStorage.setItem("pipegauge-theme", theme);
      return localStorage.getItem("pipegauge-theme");
    } catch {
      return null; // a mail viewer has no storage
    }
  }

  function switchTheme() {
    const dark = matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = (root.dataset.theme ?? (dark ? "dark" : "light")) === "dark" ? "light" : "dark";
    remembered(root.dataset.theme);
    repaint();
  }

  // Fetch a page, and take over its parts that are marked data-swap. Forms keep their focus.
  async function show(address) {
    const turn = ++latest;
    const reply = await fetch(address, { headers: { accept: "text/html" } }).catch(() => null);
    const text = reply?.ok ? await reply.text().catch(() => null) : null;
    if (turn !== latest) return;
    document.getElementById("offline").hidden = text !== null;
    if (text === null) return;
    const fresh = new DOMParser().parseFromString(text, "text/html");
    const ids = (page) => [...page.querySelectorAll("[data-swap]")].map((part) => part.id);
    if (String(ids(fresh)) !== String(ids(document))) return location.assign(address);
    for (const id of ids(fresh)) {
      document.getElementById(id).replaceChildren(...fresh.getElementById(id).childNodes);
    }
    document.title = fresh.title;
    history.replaceState(null, "", address);
    repaint();
  }

  function follow({ target }) {
    const form = target.form;
    if (!form?.hasAttribute("data-live")) return;
    if (target.type === "range") form.querySelector("output").textContent = target.value;
    clearTimeout(typing);
    typing = setTimeout(() => show(`${location.pathname}?${new URLSearchParams(new FormData(form))}`), 200);
  }

  function refresh() {
    const inUse = document.querySelector("[data-swap] :focus-visible");
    // Someone may have walked away from the wall, so being in use holds it off only for a while.
    if (document.hidden || ((inUse || !getSelection().isCollapsed) && ++postponed < 4)) return;
    postponed = 0;
    show(location.href);
  }

  function markView() {
    for (const link of document.querySelectorAll(".top nav a[href^='#']")) {
      link.ariaCurrent = link.hash === (location.hash || "#today") ? "page" : null;
    }
  }

  if (remembered()) root.dataset.theme = remembered();
  addEventListener("input", follow);
  addEventListener("hashchange", markView);
  addEventListener("keydown", (event) => {
    const search = document.querySelector("input[type=search]");
    if (event.key !== "/" || !search || event.target.matches("input, select")) return;
    event.preventDefault();
    search.focus();
  });
  addEventListener("DOMContentLoaded", () => {
    Object.assign(document.getElementById("theme"), { hidden: false, onclick: switchTheme });
    markView();
    if (!document.body.hasAttribute("data-fresh")) return;
    setInterval(refresh, REFRESH_MS);
    document.addEventListener("visibilitychange", refresh);
  });
})();
