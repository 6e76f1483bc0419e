// Only one page of samples is ever in the document, and text enters it through textContent alone.
const PAGE = 25;
const byId = (id) => document.getElementById(id);
const samples = JSON.parse(byId("data").textContent);
let matches = samples;
let first = 0;

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function card(sample) {
  const article = add(byId("samples"), "article");
  const rewards = [...new Set([sample.draft_reward, sample.reward])].filter((x) => x !== undefined);
  const reward = rewards.map((x) => +x.toFixed(3)).join(" → ");
  add(article, "div", `#${sample.id}${reward && ` · reward ${reward}`}`, "about");
  if (sample.prompt) add(article, "div", sample.prompt, "prompt").dir = "auto";
  const text = add(article, "div", "", "text");
  text.dir = "auto";
  for (const [old, replacement] of sample.diff) {
    add(text, replacement === undefined ? "span" : "del", old);
    if (replacement) add(text, "ins", replacement);
  }
  if (!sample.revealed_at) return;
  const strip = add(article, "div", "", "order");
  const last = Math.max(1, ...sample.revealed_at);
  sample.revealed_at.forEach((step, position) => {
    const mark = add(strip, "i");
    mark.title = `position ${position}, step ${step + 1}`;
    mark.style.background = `hsl(218 70% ${22 + (68 * step) / last}%)`;
  });
}

function show(from) {
  first = from;
  const end = Math.min(first + PAGE, matches.length);
  byId("samples").replaceChildren();
  matches.slice(first, end).forEach(card);
  byId("count").textContent = `${Math.min(first + 1, end)}–${end} of ${matches.length}`;
  byId("back").disabled = first === 0;
  byId("next").disabled = end === matches.length;
}

function filter() {
  const query = byId("search").value.toLowerCase();
  const holds = (s) =>
    [s.id, s.prompt, s.diff.map((run) => run[0]).join(""), s.diff.map((run) => run.at(-1)).join("")]
      .some((text) => text.toLowerCase().includes(query));
  matches = samples.filter(
    (s) =>
      (s.setting ?? "") === byId("setting").value &&
      (!byId("changed").checked || s.diff.some((run) => run.length > 1)) &&
      (!query || holds(s)),
  );
  show(0);
}

for (const name of new Set(samples.map((s) => s.setting ?? ""))) add(byId("setting"), "option", name).value = name;
byId("setting").hidden = !samples[0].setting;
byId("legend").hidden = !samples.some((s) => s.revealed_at);
for (const id of ["setting", "search", "changed"]) byId(id).oninput = filter;
byId("back").onclick = () => show(first - PAGE);
byId("next").onclick = () => show(first + PAGE);
filter();
