// Reads the diagram, and keeps the views and the panel on one selection.

/** Turns the numbers by which boxes and buffers name each other into references, both ways. */
function linkDiagram(diagram) {
  diagram.buffers.forEach((buffer, index) => Object.assign(buffer, { role: "buffer", index, users: [] }));
  for (const graph of ["before", "after"]) {
    const boxes = diagram[graph];
    boxes.forEach((box, index) => Object.assign(box, { graph, index, readers: [], results: [] }));
    for (const box of boxes) {
      // An edge that carries no tensor.
      if (box.follows !== null && !box.sources.includes(box.follows)) {
        box.decider = boxes[box.follows];
        box.sources.unshift(box.follows);
      }
      box.sources = box.sources.map((index) => boxes[index]);
      box.origins = box.origins.map((index) => diagram.before[index]);
      box.buffers = box.buffers.map((index) => diagram.buffers[index]);
      for (const source of box.sources) source.readers.push(box);
      for (const origin of box.origins) origin.results.push(box);
      for (const buffer of box.buffers) buffer.users.push(box);
    }
    for (const box of boxes) {
      box.above = box.sources.filter((source) => source.index < box.index);
      box.below = box.readers.filter((reader) => reader.index > box.index);
    }
  }
  diagram.steps = diagram.after.filter((box) => box.role === "step");
  diagram.named = diagram.steps.length === 0 || diagram.steps.some((step) => step.name);
  return diagram;
}

/** What a selection lights. Steps tie the nodes to the buffers. */
function relatedTo(item) {
  if (!item) return [];
  if (item.role === "buffer") return item.users.flatMap((step) => [step, ...step.origins]);
  return [...item.origins, ...item.buffers, ...item.results.flatMap((step) => [step, ...step.buffers])];
}

function matchesOf(diagram, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (words.length === 0) return [];
  return [...diagram.before, ...diagram.after].filter((box) => {
    box.words ??= [headingOf(box), box.name, ...box.nodes, box.shape, box.scope, ...box.facts.map(([, value]) => value)]
      .join("\n")
      .toLowerCase();
    // Shapes may be typed with a plain x.
    return words.every((word) => box.words.includes(word) || box.words.includes(word.replaceAll("x", "×")));
  });
}

function start() {
  const byId = (id) => document.getElementById(id);
  const diagram = linkDiagram(JSON.parse(byId("diagram").textContent));
  const search = byId("search");
  document.title = byId("name").textContent = diagram.name;
  byId("figures").append(...diagram.figures.map(([label, value]) => html("span", {}, label, html("b", {}, value))));
  byId("before").hidden = diagram.before.length === 0;

  const panel = new Panel(byId("panel"), diagram, select);
  const views = { arena: new ArenaView(byId("arena"), diagram.buffers, diagram.steps, select) };
  for (const graph of ["before", "after"]) {
    if (diagram[graph].length) views[graph] = new GraphView(byId(graph), diagram[graph], select);
  }
  let selected = null;
  let matches = [];

  function select(item, { focus = false } = {}) {
    selected = item;
    const marks = { selected, lit: new Set(relatedTo(item)), matches: new Set(matches) };
    for (const view of Object.values(views)) {
      view.mark(marks);
      view.reveal();
    }
    if (item?.role === "buffer") panel.showBuffer(item);
    else if (item) panel.showBox(item);
    else if (search.value.trim()) panel.showMatches(matches);
    else panel.showOverview();
    byId("keys").hidden = Boolean(item || search.value.trim());
    if (focus) views[item.graph ?? "arena"].canvas.focus();
  }

  function find(query) {
    matches = matchesOf(diagram, query);
    select(null);
  }

  search.addEventListener("input", () => find(search.value));
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || matches.length === 0) return;
    const at = matches.indexOf(selected);
    select(matches.at(event.shiftKey ? Math.max(at, 0) - 1 : (at + 1) % matches.length));
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") find((search.value = ""));
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
    search.select();
  });
  find(search.value);
  (views.before ?? views.after).canvas.focus({ focusVisible: false });
}

start();
