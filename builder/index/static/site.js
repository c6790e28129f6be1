"use strict";
const home = new URL(document.documentElement.dataset.top, location.href);
home.username = home.password = "";

// Static pages cannot know the address that they are served from.
for (const line of document.querySelectorAll(".line")) {
  const code = line.querySelector("code");
  const button = line.querySelector("button");
  code.textContent = code.textContent.replaceAll("http://INDEX/", () => home.href);
  const local = ["localhost", "127.0.0.1", "[::1]"].includes(home.hostname);
  if (home.protocol === "http:" && !local && code.textContent.includes(home.href)) {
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
  for (const name of found.slice(0, 12)) {
    const link = matches.appendChild(document.createElement("li")).appendChild(document.createElement("a"));
    link.href = new URL(`project/${name}/`, home);
    link.textContent = name;
  }
  if (!found.length) matches.appendChild(document.createElement("li")).textContent = "No such project here";
}

search.addEventListener("input", showMatches);
search.form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await showMatches();
  if (!matches.hidden) matches.querySelector("a")?.click();
});
