"use strict";
// Text from a model reaches the page only through textContent.
const FIELDS = ["subgraph", "subset", "index", "op", "place", "layer", "role", "macs", "output", "name", "why"];
const PAGE = 200;

function add(parent, tag, text, className) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

function matches(text, input) {
  return input.value.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function readNodes(model) {
  return JSON.parse(model.querySelector("script").textContent).map((row) => {
    const node = Object.fromEntries(FIELDS.map((field, place) => [field, row[place]]));
    node.key = `${node.subgraph}:${node.index}`;
    node.text = [node.index, node.op, node.layer, node.place, node.output, node.name, node.why].join(" ").toLowerCase();
    return node;
  });
}

function addRow(body, node, showSubgraph) {
  const row = add(body, "tr", "");
  add(row, "td", showSubgraph ? node.key : node.index, "number");
  add(add(row, "td", node.op), "small", node.layer);
  add(row, "td", `${node.place}, subset ${node.subset}`, `place ${node.role}`);
  add(row, "td", node.macs, "number");
  add(add(row, "td", node.output), "small", node.name);
  add(row, "td", node.why);
}

function setUpModel(model) {
  const nodes = readNodes(model);
  const showSubgraph = nodes.some((node) => node.subgraph > 0);
  const [search, clear, count, body, more] = ["input", ".clear", ".count", ".nodes tbody", ".more"].map(
    (selector) => model.querySelector(selector));
  let isChosen = () => true;
  let found = nodes;

  function showMore() {
    const shown = body.rows.length;
    found.slice(shown, shown + PAGE).forEach((node) => addRow(body, node, showSubgraph));
    more.hidden = body.rows.length >= found.length;
  }

  function refresh() {
    found = nodes.filter((node) => isChosen(node) && matches(node.text, search));
    count.textContent = `${found.length} of ${nodes.length} nodes`;
    body.replaceChildren();
    showMore();
  }

  function choose(label, test, subset) {
    isChosen = test;
    clear.hidden = !label;
    clear.textContent = `${label} \u2715`;
    for (const shape of model.querySelectorAll("[data-subset]")) {
      shape.classList.toggle("chosen", shape.dataset.subset === subset);
    }
    refresh();
  }

  function onActivate(event) {
    const shape = event.target.closest("[data-subset]");
    const button = event.target.closest("[data-nodes]");
    const tag = event.target.closest("[data-to-step]");
    if (tag) {
      const step = model.querySelector(`[data-step="${tag.dataset.toStep}"]`);
      step.closest("details")?.setAttribute("open", "");
      step.focus();
    } else if (event.target === clear || shape?.classList.contains("chosen")) {
      choose("", () => true);
    } else if (shape) {
      const key = shape.dataset.subset;
      choose(`Subset ${key.split(":")[1]}`, (node) => `${node.subgraph}:${node.subset}` === key, key);
      model.querySelector(".subset.chosen").scrollIntoView({ block: "nearest", inline: "nearest" });
      if (!shape.closest(".strip")) (body.rows[0] ?? count).scrollIntoView({ block: "nearest" });
    } else if (button) {
      const keys = new Set(button.dataset.nodes.split(" "));
      choose(button.nextSibling.textContent.split(" \u2192")[0], (node) => keys.has(node.key));
      count.scrollIntoView({ block: "center" });
    }
  }

  model.addEventListener("click", onActivate);
  model.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches(".subset, .tag")) onActivate(event);
  });
  search.addEventListener("input", refresh);
  more.addEventListener("click", showMore);
  refresh();
}

function sortValue(row, column) {
  if (column === 0) return row.cells[0].textContent;
  const cell = row.cells.length > 2 ? row.cells[column] : null;
  const value = parseFloat(cell?.dataset.value ?? cell?.textContent.replaceAll(",", ""));
  return Number.isNaN(value) ? -1 : value;
}

function setUpZoo(zoo) {
  const [search, state, count, body] = ["input", "select", ".count", "tbody"].map((s) => zoo.querySelector(s));
  const headings = [...zoo.querySelectorAll("th")];
  const causes = [...zoo.querySelectorAll("[data-cause]")];
  const has = (list, item) => !item || list.split(" ").includes(item);
  let cause = "";

  function refresh() {
    const rows = [...body.rows];
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !(matches(text, search) && has(row.dataset.states, state.value) && has(row.dataset.causes, cause));
    }
    causes.forEach((button) => button.setAttribute("aria-pressed", button.dataset.cause === cause));
    count.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} models`;
  }

  function sortBy(heading, column) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const keyed = [...body.rows].map((row) => [sortValue(row, column), row]);
    keyed.sort(([a], [b]) => sign * (column ? a - b : a.localeCompare(b)));
    keyed.forEach(([, row]) => body.append(row));
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
  for (const button of causes) {
    button.addEventListener("click", () => {
      cause = cause === button.dataset.cause ? "" : button.dataset.cause;
      refresh();
    });
  }
  search.addEventListener("input", refresh);
  state.addEventListener("change", refresh);
  refresh();
}

const ready = new Set();

function showPage() {
  const pages = [...document.querySelectorAll("main")];
  const current = pages.find((page) => `#${page.id}` === location.hash) ?? pages[0];
  pages.forEach((page) => { page.hidden = page !== current; });
  if (!ready.has(current)) (current.id === "models" ? setUpZoo : setUpModel)(current);
  ready.add(current);
}

addEventListener("hashchange", () => { showPage(); scrollTo(0, 0); });
showPage();
