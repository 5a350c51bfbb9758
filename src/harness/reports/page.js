"use strict";
// Shows the run that `page.py` embeds. Whatever came from the run goes in as text, never as markup.
// The address holds the whole view, as in `#q=add&status=failed&order=time&builds=no&open=st:a:b`. A control
// only changes the address, and `show` then makes the page agree with it.
const ROWS_AT_A_TIME = 500, OPEN_AT_FIRST = 5, CAUSES_AT_FIRST = 10;
const byId = id => document.getElementById(id);
const run = JSON.parse(byId("run").textContent);
const failsRun = new Map(run.statuses);
const rows = run.rows.map(([id, status, seconds, cached, reason, more], number) =>
  ({ number, id, status, seconds, cached, reason, message: "", tests: [], causes: [], files: [], ...more }));
const statusButtons = new Map();

const tone = status => failsRun.get(status) ? "bad" : status === "passed" ? "good" : "odd";
const spelt = status => status.replace("_", " ");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const timeText = seconds => `${seconds.toFixed(2)} s`;

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function addLink(parent, text, href) {
  return Object.assign(add(parent, "a", "", text), { href });
}

// Adds a closed section, which `fill` fills when it is first opened.
function addSection(parent, title, fill) {
  const details = add(parent, "details");
  add(details, "summary", "", title);
  details.addEventListener("toggle", () => fill(details), { once: true });
  return details;
}

// ---- The address

const address = () => new URLSearchParams(location.hash.slice(1));

// Sets one key of the address to these values. With `replace`, Back skips the view that it leaves.
function navigate(key, values, { replace = false, state = null } = {}) {
  const view = address();
  view.delete(key);
  for (const value of values) view.append(key, value);
  history[replace ? "replaceState" : "pushState"](state, "", `#${view}`.replaceAll("%3A", ":"));
  show();
}

// With no `open` in the address, the first failures are open. An empty one stands for none.
function openIds() {
  const failures = () => rows.filter(row => row.causes.length && failsRun.get(row.status)).slice(0, OPEN_AT_FIRST);
  return address().has("open") ? address().getAll("open").filter(Boolean) : failures().map(row => row.id);
}

// ---- One row

function whyText(row) {
  if (row.status === "xfailed") return row.xfail;
  if (!row.causes.length) return row.message.split("\n")[0].replace(/^\((.*)\)$/, "$1");
  const [[test, summary]] = row.causes, kind = row.status === "flaky" ? "flaky" : "failed";
  const others = test ? row.tests.filter(([, status]) => status === kind).length - 1 : 0;
  return `${test && `${test}: `}${summary}${others > 0 ? ` (and ${others} more)` : ""}`;
}

// Returns the address of a published file. That of an excerpt of source leads to its line.
const fileLink = ([label, original, link]) => label === "source line" ? `${link}#L${original.split(":").pop()}` : link;

// Adds output, in which each path of a published file is a link.
function addOutput(parent, row, text) {
  const links = new Map(row.files.filter(([, original, link]) => original && link).map(each => [each[1], fileLink(each)]));
  const paths = [...links.keys()].sort((one, other) => other.length - one.length);
  const pattern = paths.map(path => path.replace(/[^\w\s]/g, "\\$&")).join("|");
  const pre = add(parent, "pre");
  const parts = paths.length ? text.split(new RegExp(`(${pattern})(?!\\w)`)) : [text];
  parts.forEach((part, index) => index % 2 ? addLink(pre, part, links.get(part)) : pre.append(part));
}

function addRerunCommand(parent, row, test = "") {
  const quoted = word => /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
  const selectors = row.isConfigured ? run.rerun.selectors : [test ? `${row.id}::${test}` : row.id];
  // A pass is cached, and would not run again by itself.
  const again = row.status !== "passed" ? [] : row.isBuild ? ["--force"] : ["--repeat", "1"];
  const line = add(parent, "div", "command");
  const code = add(line, "code", "", [...run.rerun.program, ...selectors, "-v", ...again, ...run.rerun.options].map(quoted).join(" "));
  const button = add(line, "button", "", "Copy");
  button.setAttribute("aria-label", `Copy the command that reruns ${test || row.id}`);
  button.onclick = () => {
    getSelection().selectAllChildren(code);
    // The newer clipboard API is not there on the plain http of many CI servers.
    if (document.execCommand("copy")) button.textContent = "Copied";
  };
  button.onblur = () => button.textContent = "Copy";
}

function addCause(parent, row, [test, , text, place]) {
  const [, status, , message] = row.tests.find(([name]) => test && name === test) ?? [];
  if (test) add(add(parent, "h3", tone(status), `${status} `), "code", "", test);
  const excerpt = row.files.find(([label, original, link]) => label === "source line" && original === place && link);
  if (excerpt) addLink(add(parent, "p", "", "At "), place, fileLink(excerpt));
  if (text) addOutput(parent, row, text);
  const whole = (message ?? "").trim();
  if (whole && whole !== text) addSection(parent, "All its output", section => addOutput(section, row, whole));
  if (test && row.isComplete) addRerunCommand(parent, row, test);
}

function addFiles(parent, row) {
  const labels = new Set(row.files.map(([label]) => label).filter(label => label !== "source line"));
  if (!labels.size) return;
  add(parent, "h3", "", "Files");
  for (const label of labels) {
    const line = add(parent, "p", "", `${label}: `);
    row.files.filter(([own]) => own === label).forEach(([, original, link], index) => {
      if (index) line.append(", ");
      if (link) addLink(line, decodeURIComponent(link.split("/").pop().replace(/%[89A-F]\w/g, "_")), link);
      else line.append(`${original.split("/").pop()} (not kept: too large, or unreadable)`);
    });
  }
}

function addTests(parent, row) {
  const table = add(parent, "table", "figures");
  const rank = ([, status]) => run.statuses.findIndex(([own]) => own === status);
  for (const [name, status, seconds, message] of [...row.tests].sort((one, other) => rank(one) - rank(other))) {
    const line = add(table, "tr");
    add(line, "td", `number ${tone(status)}`, status);
    const cell = add(line, "td");
    add(cell, "code", "", name);
    if (message) add(cell, "div", "dim", row.causes.find(([test]) => test === name)?.[1] ?? message.split("\n")[0]);
    add(line, "td", "number dim", row.isBuild ? "" : timeText(seconds));
  }
}

function fillBody(body, row) {
  const sections = JSON.parse(byId(`details-${row.number}`)?.textContent ?? "[]");
  if (row.xfail) add(body, "p", "", `Expected to fail: ${row.xfail}`);
  // The message of a case with failed inner tests only repeats what they say.
  const own = row.causes.find(([test]) => !test);
  const isShown = own && (own[2] === row.message.trim() || own[1].includes(row.message.slice(1, -1)));
  if (row.message && !isShown && (own || !row.causes.length)) addOutput(body, row, row.message);
  const addCauses = (parent, causes) => causes.forEach(cause => addCause(parent, row, cause));
  addCauses(body, row.causes.slice(0, CAUSES_AT_FIRST));
  const rest = row.causes.slice(CAUSES_AT_FIRST);
  if (rest.length) addSection(body, `${rest.length} more`, section => addCauses(section, rest));
  for (const [label, src] of sections.filter(([, , isImage]) => isImage)) Object.assign(add(body, "img"), { src, alt: label });
  add(body, "h3", "", `Rerun this ${row.isBuild ? "build" : "case"}`);
  addRerunCommand(body, row);
  addFiles(body, row);
  if (row.tests.length) addSection(body, counted(row.tests.length, row.isBuild ? "target" : "test"), section => addTests(section, row));
  for (const [label, text, isImage] of sections) {
    if (!isImage) addSection(body, label, section => addOutput(section, row, text));
  }
  add(body, "p", "dim", row.reason ? `Ran because ${row.reason}.` : row.cached ? "An earlier pass was reused." : "");
}

function elementOf(row) {
  if (row.element) return row.element;
  const element = row.element = Object.assign(document.createElement("details"), { className: "row" });
  const summary = add(element, "summary"), why = whyText(row);
  add(summary, "span", `status ${tone(row.status)}`, spelt(row.status));
  add(summary, "code", "id", row.id);
  add(summary, "span", why ? "why" : "why routine dim", why || (row.cached ? "cached" : ""));
  add(summary, "span", "time dim", timeText(row.seconds));
  summary.onclick = event => {
    event.preventDefault();
    const others = openIds().filter(id => id !== row.id);
    navigate("open", element.open ? others.length ? others : [""] : [...others, row.id]);
  };
  return element;
}

// ---- The whole page

function hasWords(row, words) {
  row.text ??= [row.id, spelt(row.status), row.cached ? "cached" : row.reason, row.message, whyText(row),
    ...row.tests.map(([name, , , message]) => `${name}\n${message}`)].join("\n").toLowerCase();
  return words.every(word => row.text.includes(word));
}

function show() {
  const view = address(), statuses = view.getAll("status"), open = new Set(openIds());
  const isHistory = view.get("view") === "history", hasBuilds = view.get("builds") !== "no";
  for (const [name, isCurrent] of [["results", !isHistory], ["history", isHistory]]) {
    byId(name).hidden = !isCurrent;
    byId(`${name}-tab`).ariaCurrent = isCurrent ? "page" : null;
  }
  byId("filter").value = view.get("q") ?? "";
  byId("order").value = view.get("order") ?? "";
  byId("builds").checked = hasBuilds;

  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = rows.filter(row => (hasBuilds || !row.isBuild) && (!words.length || hasWords(row, words)));
  for (const [status, button] of statusButtons) {
    button.textContent = `${matching.filter(row => row.status === status).length} ${spelt(status)}`;
    button.ariaPressed = statuses.includes(status);
  }
  const listed = matching.filter(row => !statuses.length || statuses.includes(row.status));
  if (view.get("order") === "time") listed.sort((one, other) => other.seconds - one.seconds);
  if (view.get("order") === "id") listed.sort((one, other) => one.id.localeCompare(other.id, "en", { numeric: true }));
  const lastOpen = view.has("open") ? listed.findLastIndex(row => open.has(row.id)) : -1;
  const shown = listed.slice(0, Math.max(Number(view.get("rows")) || ROWS_AT_A_TIME, lastOpen + 1));
  // Rows that stay are not taken out, or the one with the keyboard's focus would lose it.
  const elements = shown.map(elementOf), present = [...byId("rows").children];
  const kept = present.every((element, index) => element === elements[index]) ? present.length : 0;
  if (!kept) byId("rows").replaceChildren();
  for (const element of elements.slice(kept)) byId("rows").append(element);
  for (const row of shown) {
    if (open.has(row.id) && !row.element.querySelector(".body")) fillBody(add(row.element, "div", "body"), row);
    row.element.open = open.has(row.id);
  }
  byId("nothing").hidden = listed.length > 0;
  const left = listed.length - shown.length;
  Object.assign(byId("more"), { hidden: !left, textContent: `Show more (${left} left)` });
}

// Shows an address that was typed or followed, and brings the case that was opened last into view.
function arrive() {
  show();
  const id = address().getAll("open").at(-1);
  rows.find(row => row.id === id)?.element?.firstChild.scrollIntoView({ block: "start" });
}

function showHeading() {
  const cases = rows.filter(row => !row.isBuild), notes = byId("notes"), coverage = run.coverage;
  const nothingRan = cases.length && cases.every(row => row.status === "skipped");
  const hasFailed = rows.some(row => failsRun.get(row.status)) || run.problems.length;
  const verdict = hasFailed ? "failed" : nothingRan ? "skipped" : "passed";
  document.title = byId("verdict").textContent = `${run.project}: ${verdict}`;
  byId("verdict").className = tone(verdict);
  byId("about").textContent = `${counted(cases.length, "case")} (${cases.filter(row => row.cached).length} cached) and ` +
    `${counted(rows.length - cases.length, "build")} in ${run.seconds} s, ended ${run.ended}`;
  byId("builds-label").hidden = cases.length === rows.length;
  for (const problem of run.problems) add(notes, "p", "bad", problem);
  if (coverage?.totals) addLink(add(notes, "p"), `Coverage: ${coverage.totals}`, coverage.link);
  for (const warning of coverage?.warnings ?? []) add(notes, "p", "odd", `Coverage warning: ${warning}`);
  if (coverage?.changed) addLink(add(notes, "p"), `Coverage of ${coverage.changed}`, `${coverage.link}#changes`);
  if (coverage?.missed.length) addSection(notes, "Changed lines that did not run", section => {
    for (const [path, link, ranges] of coverage.missed) {
      const line = add(section, "p");
      addLink(line, path, link);
      for (const [first, last] of ranges) {
        line.append(" ");
        addLink(line, last > first ? `${first}-${last}` : first, `${link}#L${first}`);
      }
    }
  });
}

function showHistory() {
  const parent = byId("history"), marks = { p: ["good", "✓"], f: ["bad", "✗"], r: ["odd", "↻"] };
  add(parent, "p", "dim", `Each test's last ${run.history.runs} runs, the oldest first: ✓ passed, ✗ failed, ↻ passed on a retry.`);
  const lists = [
    ["Flaky", run.history.flaky, ([, runs, , flakes]) => `${flakes} of ${runs.length} (${Math.round(100 * flakes / runs.length)}%)`],
    ["Slower", run.history.slower, ([, , seconds, , earlier]) => `${timeText(earlier)} → ${timeText(seconds)}`],
    ["Slowest", run.history.slowest, ([, , seconds]) => timeText(seconds)],
  ];
  for (const [title, tests, figure] of lists) {
    add(parent, "h2", "", tests.length ? title : `${title}: none`);
    const table = add(parent, "table", "figures");
    for (const test of tests) {
      const [name, verdicts] = test, line = add(table, "tr"), cell = add(line, "td");
      const id = rows.find(row => `${name}::`.startsWith(`${row.id}::`))?.id ?? "";
      addLink(add(cell, "code"), name, `#${new URLSearchParams({ open: id })}`);
      const runs = add(cell, "div");
      for (const letter of verdicts) add(runs, "span", ...marks[letter]);
      add(line, "td", "number", figure(test));
    }
  }
}

function connectControls() {
  for (const [status] of run.statuses.filter(([own]) => rows.some(row => row.status === own))) {
    statusButtons.set(status, Object.assign(add(byId("statuses"), "button", tone(status)), { onclick() {
      const chosen = address().getAll("status");
      navigate("status", chosen.includes(status) ? chosen.filter(each => each !== status) : [...chosen, status]);
    } }));
  }
  // A whole stretch of typing is one step for Back.
  byId("filter").oninput = ({ target }) =>
    navigate("q", target.value ? [target.value] : [], { replace: history.state === "typing", state: "typing" });
  byId("order").onchange = ({ target }) => navigate("order", target.value ? [target.value] : []);
  byId("builds").onchange = ({ target }) => navigate("builds", target.checked ? [] : ["no"]);
  byId("more").onclick = () => {
    const count = byId("rows").children.length;
    navigate("rows", [count + ROWS_AT_A_TIME], { replace: true });
    byId("rows").children[count].firstChild.focus();
  };
  for (const [name, values] of [["results", []], ["history", ["history"]]]) {
    byId(`${name}-tab`).onclick = event => {
      event.preventDefault();
      navigate("view", values);
    };
  }
  addEventListener("hashchange", arrive);
}

showHeading();
showHistory();
connectControls();
arrive();
