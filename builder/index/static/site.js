"use strict";
const home = new URL(document.documentElement.dataset.top, location.href);
home.username = home.password = "";

// Static pages cannot know the address that they are served from.
for (const line of document.querySelectorAll(".line")) {
  const code = line.querySelector("code");
  const button = line.querySelector("button");
  code.textContent = code.textContent.replaceAll("http://INDEX/", () => home.href);
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(home.hostname);
  const isPips = code.textContent.startsWith("pip ") && code.textContent.includes(home.href);
  if (home.protocol === "http:" && !local && isPips) {
    // Otherwise pip ignores an index on plain HTTP.
    code.textContent += code.textContent.startsWith("pip config")
      ? ` && pip config set global.trusted-host ${home.host}`
      : ` --trusted-host ${home.host}`;
  }
  button.hidden = false;
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(code);
    if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
    else document.execCommand("copy"); // the clipboard API is absent on plain HTTP
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

const search = document.getElementById("search");
const matches = document.getElementById("matches");
let projects;

async function showMatches() {
  projects ??= fetch(new URL("projects.json", home)).then((reply) => reply.json());
  const names = await projects;
  const wanted = search.value.trim().toLowerCase().replace(/[-_.\s]+/g, "-");
  const found = names.filter((name) => name.includes(wanted));
  found.sort((a, b) => a.indexOf(wanted) - b.indexOf(wanted) || a.length - b.length);
  matches.replaceChildren();
  matches.hidden = !wanted;
  for (const name of found.slice(0, 12)) addMatch(name, name);
  // A server may know more, from upstream.
  if (!found.length) addMatch(wanted, `Look for ${wanted}`);
}

function addMatch(name, text) {
  const link = matches.appendChild(document.createElement("li")).appendChild(document.createElement("a"));
  link.href = new URL(`project/${encodeURIComponent(name)}/`, home);
  link.textContent = text;
}

search.addEventListener("input", showMatches);
search.form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await showMatches();
  if (!matches.hidden) matches.querySelector("a")?.click();
});

// Fetch a page every two seconds and hand it to `show`. A static server has none, and ends that.
function follow(address, show) {
  setTimeout(async () => {
    const reply = document.hidden ? null : await fetch(address).catch(() => null);
    if (reply?.status === 404) return;
    if (reply?.redirected) return location.replace(reply.url);
    if (reply?.ok) show(new DOMParser().parseFromString(await reply.text(), "text/html"));
    follow(address, show);
  }, 2000);
}

const queue = document.getElementById("queue");
if (queue) follow(new URL("queue.html", home), (page) => queue.replaceChildren(...page.body.children));

const running = document.getElementById("running");
if (running) {
  const log = running.querySelector(".log");
  log.scrollTop = log.scrollHeight;
  follow(location.origin + location.pathname, (page) => {
    const isAtEnd = log.scrollTop + log.clientHeight > log.scrollHeight - 30;
    running.querySelector("h2").textContent = page.querySelector("#running h2").textContent;
    log.textContent = page.querySelector(".log").textContent;
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  });
}
