// Keeps the page current. The server writes all HTML, escaped; no text is put together into markup here.

import { plot, redraw } from "./plots.js";

const POLL_MS = 2000;
const PATIENCE_MS = 12000; // without an answer for this long, the page no longer counts as current
const ACCOUNT_MS = 15000; // equity moves with every tick, and its whole curve need not

const byId = (id) => document.getElementById(id);
const shown = new Map(); // each piece's HTML
const panels = { market: {}, account: {} }; // the key of what each shows, when it came, and any request under way
const choice = { at: "", before: "" };
let overview, heardAt, lookedAt, timer, failure = "";
const openedAt = Date.now();

async function ask(path, request = new AbortController()) {
  // A location that holds a name and password cannot be fetched from, so only its origin and path are used.
  const url = new URL(`panels/${path}`, location.origin + location.pathname);
  setTimeout(() => request.abort(), 3 * PATIENCE_MS);
  const response = await fetch(url, { signal: request.signal });
  if (!response.ok) {
    const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
    throw Object.assign(new Error(isOurs ? await response.text() : ""), { status: response.status });
  }
  return response.json();
}

function show({ html, figures = {} }, view) {
  for (const [id, text] of Object.entries(html)) {
    if (shown.get(id) !== text) byId(id).innerHTML = text;
    shown.set(id, text);
  }
  for (const [id, figure] of Object.entries(figures)) plot(id, figure, view);
}

function marketQuery() {
  const [name, candles, ahead] = ["market", "candles", "ahead"].map((id) => byId(id).value);
  return `market?${new URLSearchParams({ name, candles, ahead, ...choice })}`;
}

async function refreshPanel(panel, path, revision) {
  const key = `${path} ${revision}`;
  if (panel.request ? panel.path === path : panel.key === key && !panel.failure) return;
  panel.request?.abort();
  const request = new AbortController();
  Object.assign(panel, { request, path, askedAt: Date.now() });
  try {
    const answer = await ask(path, request);
    if (panel.request !== request) return;
    show(answer, path);
    Object.assign(panel, { key, at: Date.now(), failure: "" });
  } catch (error) {
    if (panel.request !== request) return;
    panel.failure = error.status ? error.message : "No answer came.";
  }
  panel.request = null;
  judge();
}

// One market's chart and stop must never stand under another's name, however long the answer takes.
function clearMarket() {
  panels.market.key = undefined;
  const html = { outlook: "", record: "", verdict: "", decisions: "" };
  show({ html, figures: { chart: undefined, outcomes: undefined, scores: undefined } });
}

function refreshMarket() {
  const name = byId("market").value;
  for (const button of document.querySelectorAll("[data-market]")) {
    button.setAttribute("aria-pressed", button.dataset.market === name);
  }
  const heading = document.querySelector(".chosen");
  if (heading.textContent !== name) clearMarket();
  heading.textContent = name;
  if (overview) refreshPanel(panels.market, marketQuery(), overview.revisions.market[name]);
}

async function poll() {
  clearTimeout(timer);
  let pause = POLL_MS;
  try {
    if (!document.hidden || !overview) {
      const askedAt = Date.now();
      overview = await ask("overview");
      [heardAt, failure] = [Date.now(), ""];
      lookedAt = overview.look_seconds === null ? null : askedAt - 1000 * overview.look_seconds;
      // Barcast may have been started again with other markets.
      const listed = [...byId("market").options].map((option) => option.value);
      if (JSON.stringify(listed) !== JSON.stringify(overview.markets)) return location.reload();
      show(overview);
      document.body.dataset.money = overview.money;
      refreshMarket();
      if (Date.now() - (panels.account.at ?? 0) >= ACCOUNT_MS || overview.balance !== panels.account.balance) {
        panels.account.balance = overview.balance;
        refreshPanel(panels.account, "account", overview.revisions.account);
      }
    }
  } catch (error) {
    failure = error.status ? error.message || "The server is down." : "Barcast has stopped, or the connection is down.";
    if (error.status === 401) pause = null; // each further try would count as a guess
  }
  judge();
  clearTimeout(timer);
  if (pause) timer = setTimeout(poll, pause);
}

// Old numbers must never pass for current ones.
function judge() {
  const isLost = Boolean(failure) || Date.now() - (heardAt ?? openedAt) > PATIENCE_MS;
  const isSlow = Object.values(panels).some((panel) => panel.request && Date.now() - panel.askedAt > PATIENCE_MS);
  const partial = panels.market.failure || panels.account.failure || (isSlow ? "No answer has come yet." : "");
  const since = heardAt ? ` since ${new Date(heardAt).toLocaleTimeString()}` : "";
  const age = lookedAt ? `All below is as it was at ${new Date(lookedAt).toLocaleString()}. ` : "";
  const text = isLost ? `No contact${since}. ${age}${failure}` : partial ? `The charts are out of date. ${partial}` : "";
  if (byId("lost").textContent !== text) byId("lost").textContent = text;
  byId("lost").hidden = !text;
  document.body.classList.toggle("lost", isLost);
  document.body.classList.toggle("stale", isLost || Boolean(overview?.stale));
  if (overview) document.title = [overview.label, isLost ? "No contact" : overview.state, "Barcast"].join(" · ");
}

function chooseMarket(name) {
  if ([...byId("market").options].some((option) => option.value === name)) byId("market").value = name;
  Object.assign(choice, { at: "", before: "" });
  history.replaceState(null, "", `#${new URLSearchParams({ market: byId("market").value })}`);
  refreshMarket();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.theme ?? (prefersDark.matches ? "dark" : "light");
  redraw();
}

document.addEventListener("click", (event) => {
  const asked = { ...event.target.closest("button")?.dataset };
  if ("market" in asked) chooseMarket(asked.market);
  if ("at" in asked || "before" in asked) {
    Object.assign(choice, asked);
    refreshMarket();
  }
  if ("market" in asked || "at" in asked) byId("forecast").scrollIntoView({ behavior: "smooth", block: "nearest" });
});
byId("market").addEventListener("change", (event) => chooseMarket(event.target.value));
byId("candles").addEventListener("change", refreshMarket);
byId("ahead").addEventListener("change", refreshMarket);

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", applyTheme);
byId("theme").addEventListener("click", () => {
  const wantsDark = document.documentElement.dataset.theme !== "dark";
  if (wantsDark === prefersDark.matches) localStorage.removeItem("theme");
  else localStorage.theme = wantsDark ? "dark" : "light";
  applyTheme();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) {
    judge();
    poll();
  }
});
setInterval(() => document.hidden || judge(), 1000);

applyTheme();
byId("candles").value = innerWidth < 700 ? "48" : "96";
chooseMarket(new URLSearchParams(location.hash.slice(1)).get("market"));
poll();
