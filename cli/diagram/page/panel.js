// The side panel: an overview, the matches of a search, or all about one box or buffer.

const MOST_LINKS = 100;
const SLOWEST_SHOWN = 8;

function factList(facts) {
  const list = html("dl");
  for (const [label, value] of facts) list.append(html("dt", {}, label), html("dd", {}, value));
  return list;
}

function headingOf(item) {
  if (item.role === "buffer") return `buffer ${item.index}`;
  return item.step === null ? item.title : `#${item.step} ${item.title}`;
}

class Panel {
  constructor(element, diagram, select) {
    Object.assign(this, { element, diagram, select });
    this.totalTime = diagram.steps.reduce((sum, step) => sum + step.time, 0);
  }

  share(time) {
    return `${((100 * time) / this.totalTime).toFixed(1)}%`;
  }

  link(item) {
    const isBuffer = item.role === "buffer";
    return button(
      { class: `link ${familyOf(isBuffer ? item.users[0] : item)}` },
      () => this.select(item, { focus: true }),
      html("b", {}, headingOf(item)),
      html("span", { class: "name" }, isBuffer ? formatBytes(item.bytes) : item.name),
      item.time ? this.share(item.time) : "",
    );
  }

  links(title, items) {
    if (items.length === 0) return [];
    const shown = items.slice(0, MOST_LINKS).map((item) => this.link(item));
    if (items.length > MOST_LINKS) shown.push(html("p", {}, `and ${items.length - MOST_LINKS} more`));
    return [html("h3", {}, title), ...shown];
  }

  facts(title, facts) {
    return facts.length ? [html("h3", {}, title), factList(facts)] : [];
  }

  kinds() {
    const kinds = new Map();
    for (const { title, time } of this.diagram.steps) {
      const sum = kinds.get(title) ?? { count: 0, time: 0 };
      kinds.set(title, { count: sum.count + 1, time: sum.time + time });
    }
    const spent = (time) => (this.totalTime ? `, ${formatTime(time)}, ${this.share(time)}` : "");
    return [...kinds]
      .sort(([, a], [, b]) => b.time - a.time || b.count - a.count)
      .map(([kind, { count, time }]) => [kind, counted(count, "step") + spent(time)]);
  }

  showOverview() {
    const { notes, after, steps, metadata } = this.diagram;
    const slowest = steps.filter((step) => step.time).sort((a, b) => b.time - a.time);
    this.element.replaceChildren(
      ...notes.map((note) => html("p", { class: "note" }, note)),
      ...this.links("Slowest steps", slowest.slice(0, SLOWEST_SHOWN)),
      ...this.facts("Kinds of step", this.kinds()),
      ...this.links("Interface", after.filter((box) => box.title === box.role)),
      ...this.facts("Metadata", metadata),
    );
  }

  showMatches(matches) {
    this.element.replaceChildren(
      html("p", { class: "heading" }, counted(matches.length, "match", "matches")),
      ...this.links("Before", matches.filter((box) => box.graph === "before")),
      ...this.links("After", matches.filter((box) => box.graph === "after")),
    );
  }

  showBuffer(buffer) {
    const example = buffer.varies ? ", for example" : "";
    this.element.replaceChildren(
      html("p", { class: "heading" }, headingOf(buffer)),
      factList([
        ["size", formatBytes(buffer.bytes) + example],
        ["offset", buffer.offset + example],
        ["alive", `steps ${buffer.first} to ${buffer.last}`],
      ]),
      ...this.links("Used by", buffer.users),
    );
  }

  showBox(box) {
    const own = [
      ["name", box.role === "step" ? "" : box.name],
      ["shape", box.role === "step" || box.role === "node" ? "" : box.shape],
      ["inside", box.scope],
      ["share", box.time ? this.share(box.time) : ""],
    ];
    const vanished = box.role === "node" && box.results.length === 0 && this.diagram.named;
    const note = "No step names this node. It became a view, a constant or a size, or was merged.";
    this.element.replaceChildren(
      html("p", { class: "heading" }, headingOf(box)),
      factList([...own.filter(([, value]) => value), ...box.facts]),
      ...(vanished ? [html("p", { class: "note" }, note)] : []),
      ...this.links("Came from", box.origins),
      ...this.links("Became", box.results),
      ...this.links("Buffers", box.buffers),
      ...this.links("Follows", box.sources),
      ...this.links("Leads to", box.readers),
    );
  }
}
