// Shows what inspection.py gathered.
"use strict";

const data = JSON.parse(byId("data").textContent);
const winner = data.drafts[0];
const STEP_MILLISECONDS = 900;
const UNSEARCHED = ["splice", "substitution"]; // No search wrote these, in any order.
let view, picture, timer; // The draft on show, its picture, and the player.

const row = (tag, cells, chosen) =>
  html("tr", { class: chosen ? "chosen" : "" }, ...cells.map((cell) => html(tag, {}, cell)));
const quoted = (text) => `“\u2068${text}\u2069”`; // Isolated, in case it runs from right to left.
const listed = (items) => new Intl.ListFormat("en-GB").format(items);
const authors = (origins) => listed(origins.map((origin) => searchName(origin, data.arch)));
const shortName = (origin) => UNSEARCHED.includes(origin) ? origin : searchName(origin, "").replace(/^the | search$/g, "");

// Who wrote the draft in the picture, and how that stands to what `translate` gives.
function verdict() {
  let drawn = `Written by ${authors([view.origin])}`;
  if (view.word) drawn += `, from ${quoted(view.word)}`;
  else if (data.phrases.length) drawn += `, with ${listed(data.phrases.map(quoted))}`;
  if (UNSEARCHED.includes(view.origin)) drawn += ", and drawn as it reads";
  const model = `The model (${data.arch}, ${data.languages.join(" to ")})`;
  if (view.text !== winner.text) {
    return `${drawn}. ${model} prefers ${quoted(winner.text)}, written by ${authors(winner.authors)}.`;
  }
  if (!view.word && winner.authors.length === 1) return `${drawn}. ${model} gives this translation.`;
  return `${drawn}. ${model} gives this translation, which it got from ${authors(winner.authors)}.`;
}

function explainStep(time) {
  const { label, side, alternatives } = view.steps[time];
  let why = "What the decoder expected there. Beam search may pass over the likeliest.";
  let options = alternatives;
  if (!time && view.word) {
    why = "The chance of each start word. These need not sum to 100%.";
    options = data.starts.map((one) => ({ ...one, label: one.word, chosen: one === view }))
      .filter((one, place) => place < 5 || one.chosen);
  } else if (UNSEARCHED.includes(view.origin)) {
    why = "What the decoder expects there, when it reads this draft from the left.";
  } else if (time < view.given) {
    why = "This piece was given, so the decoder had no choice.";
  } else if (!time) {
    why = ["l2r", "r2l"].includes(view.origin)
      ? "This order always begins at that end of the sentence."
      : "The start head proposed this piece, as likely to occur in the translation.";
  }
  const action = time ? `${quoted(label)} goes on the ${side}` : `start from ${quoted(label)}`;
  byId("step").textContent = `Step ${time + 1} of ${view.steps.length}: ${action}`;
  byId("why").textContent = why;
  byId("alternatives").className = side;
  byId("alternatives").replaceChildren(...options.map((one) => {
    const bar = html("div", { class: "bar", style: `width: ${100 * one.probability}%` });
    return row("td", [one.label + (one.chosen ? " ✓" : ""), percent(one.probability), bar], one.chosen);
  }));
}

function go(step) {
  const last = view.steps.length - 1, time = Math.max(0, Math.min(step, last));
  picture.show(time);
  byId("time").value = time + 1;
  byId("back").disabled = time === 0;
  byId("next").disabled = time === last;
  [...byId("order").children].forEach((child, index) => child.classList.toggle("later", index > time));
  explainStep(time);
  if (time === last) pause();
}

function pause() {
  timer = clearInterval(timer);
  byId("play").textContent = "Play";
}

function playOrPause() {
  if (timer) return pause();
  if (picture.time === view.steps.length - 1) go(0);
  timer = setInterval(() => go(picture.time + 1), STEP_MILLISECONDS);
  byId("play").textContent = "Pause";
}

function jump(step) {
  pause();
  go(step);
}

function draw(draft) {
  view = draft;
  picture = new Picture(view, (box) => jump(picture.times[box].at(-1)));
  byId("frame").replaceChildren(picture.element);
  byId("translation").textContent = view.text;
  byId("verdict").textContent = verdict();
  byId("time").max = view.steps.length;
  // As in the paper: each piece, then + if the next one went right, or - if it went left.
  byId("order").replaceChildren(...view.steps.map((step, index) => {
    const mark = { left: "/-", right: "/+" }[view.steps[index + 1]?.side] ?? "";
    return html("span", { class: step.side }, html("span", {}, html("bdi", {}, step.label), mark));
  }));
  jump(Infinity);
}

// A button that puts one draft in the picture, and the picture in sight.
function choice(draft, ...label) {
  const button = html("button", { "aria-pressed": false }, ...label);
  button.onclick = () => {
    for (const one of document.querySelectorAll("[aria-pressed]")) one.ariaPressed = one === button;
    draw(draft);
    for (const id of ["stage", "frame"]) byId(id).scrollIntoView({ block: "nearest" });
  };
  return button;
}

// Figure 4. If the source is too long to run across the page, it runs down it.
function drawAlignment() {
  const table = byId("alignment"), words = data.starts.map((one) => one.word);
  const cell = (share) => html("td", {
    style: `background: rgb(0 70 125 / ${0.05 + 0.95 * share}); color: ${share > 0.65 ? "#fff" : "#000"}`,
  }, share < 0.005 ? "" : Math.round(100 * share));
  const head = (scope, text) => html("th", { scope }, html("bdi", {}, text));
  const lay = (rows, columns, share) => table.replaceChildren(
    html("tr", {}, html("th", {}), ...columns.map((text) => head("col", text))),
    ...rows.map((text, y) => html("tr", {}, head("row", text), ...columns.map((_, x) => cell(share(y, x))))));
  table.className = "";
  lay(words, data.source_boxes, (y, x) => data.starts[y].alignment[x]);
  if (table.offsetWidth <= byId("map").offsetWidth) return;
  table.className = "turned";
  lay(data.source_boxes, words, (y, x) => data.starts[x].alignment[y]);
}

function listDrafts() {
  const judge = data.leaks ? "by the joined classifier" : "averaged over both reading orders";
  const reading = data.rescored ? `, ${judge},` : "";
  byId("scoring").textContent = `A draft's score is its log-probability${reading} over a length penalty.`;
  byId("drafts").append(row("th", ["Draft", "Written by", "Score"]), ...data.drafts.map((one, place) =>
    row("td", [
      choice(one, html("bdi", {}, one.text), place ? "" : " ✓"),
      one.authors.map(shortName).join(", "),
      one.score.toFixed(3),
    ], !place)));
}

fill(byId("source"), { lang: data.languages[0] }, [data.source]);
byId("translation").lang = data.languages[1];
byId("searches").append(...data.searches.map((one) =>
  choice(one, shortName(one.origin), one.text === winner.text ? " (won)" : " (lost)")));
byId("starts").append(...data.starts.map((one) =>
  choice(one, html("bdi", {}, one.word), " ", html("small", {}, percent(one.probability)))));
for (const part of document.querySelectorAll(".spiral")) part.hidden = !data.starts.length;
byId("legend").append(legend(
  ["/+ /-", "In the order: the next piece went to the right, or to the left."],
  ["12%", "At a step, the decoder's probability for a piece. Beside a start word, the start head's "
    + "chance that the translation has the piece that the word grew from."]));
listDrafts();
drawAlignment();
onresize = drawAlignment;
(byId("starts").children[data.opening] ?? byId("drafts").querySelector("button")).click();

byId("back").onclick = () => jump(picture.time - 1);
byId("next").onclick = () => jump(picture.time + 1);
byId("play").onclick = playOrPause;
byId("time").oninput = (event) => jump(event.target.value - 1);
document.onkeydown = (event) => {
  const action = {
    arrowleft: byId("back").onclick,
    arrowright: byId("next").onclick,
    home: () => jump(0),
    end: () => jump(Infinity),
    p: playOrPause,
  }[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
};
