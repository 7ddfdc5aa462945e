// The arena's map: steps run to the right, and addresses upward. A profile's times stand above it.

const AXIS_WIDTH = 72;
const AXIS_HEIGHT = 20;
const FEWEST_STEPS_SHOWN = 4;

class ArenaView {
  constructor(section, buffers, steps, select) {
    Object.assign(this, { buffers, steps, canvas: section.querySelector("svg") });
    this.bytes = buffers.reduce((top, { offset, bytes }) => Math.max(top, offset + bytes), 0);
    this.slowest = steps.reduce((most, step) => Math.max(most, step.time), 0);
    this.length = Math.max(steps.length, 1);
    section.querySelector("small").textContent =
      `${counted(buffers.length, "buffer")} in ${formatBytes(this.bytes)}, step by step` +
      (this.slowest ? "; each step's time above" : "");

    // Both charts count in steps across and from 0 to 1 down, and a viewBox stretches them.
    this.shapes = new Map();
    this.map = svg("svg", { preserveAspectRatio: "none" });
    this.times = svg("svg", { preserveAspectRatio: "none" });
    for (const buffer of buffers) this.drawBuffer(buffer);
    for (const step of steps) if (step.time) this.drawTime(step);
    this.axes = svg("g");
    this.now = this.map.appendChild(svg("path", { class: "now" }));
    this.canvas.append(this.axes, this.times, this.map);
    addControls(section, this, select);
    this.fit();
  }

  draw(chart, item, attributes, tip) {
    const element = chart.appendChild(svg("rect", attributes, svg("title", {}, tip)));
    this.shapes.set(item, element);
    shownBy.set(element, item);
  }

  drawBuffer(buffer) {
    // The smallest still show.
    const height = Math.max(buffer.bytes / (this.bytes || 1), 0.012);
    const attributes = {
      class: `buffer ${familyOf(buffer.users[0])} ${buffer.varies ? "varies" : ""}`,
      x: buffer.first,
      width: buffer.last + 1 - buffer.first,
      y: Math.max(1 - buffer.offset / (this.bytes || 1) - height, 0),
      height,
    };
    const [writer] = buffer.users;
    const tip = `${headingOf(buffer)}, ${formatBytes(buffer.bytes)}\n${headingOf(writer)} ${writer.name}`;
    this.draw(this.map, buffer, attributes, tip);
  }

  drawTime(step) {
    const height = step.time / this.slowest;
    const attributes = { class: "bar", x: step.step + 0.1, width: 0.8, y: 1 - height, height };
    this.draw(this.times, step, attributes, `#${step.step} ${step.title}, ${formatTime(step.time)}`);
  }

  get width() {
    return Math.max(this.canvas.clientWidth - AXIS_WIDTH - 16, 1);
  }

  fit() {
    Object.assign(this, { start: 0, span: this.length });
    this.pan(0, 0);
  }

  zoom(factor, x) {
    const span = Math.min(Math.max(this.span / factor, FEWEST_STEPS_SHOWN), this.length);
    this.start += ((x - AXIS_WIDTH) / this.width) * (this.span - span);
    this.span = span;
    this.pan(0, 0);
  }

  /** Only time pans, so a plain wheel moves it too. */
  pan(dx, dy) {
    const start = this.start - ((dx || dy) / this.width) * this.span;
    this.start = Math.min(Math.max(start, 0), this.length - this.span);
    const bottom = Math.max(this.canvas.clientHeight - AXIS_HEIGHT, 48);
    const top = this.slowest ? bottom * 0.32 : 12;
    const frame = { x: AXIS_WIDTH, width: this.width, viewBox: `${this.start} 0 ${this.span} 1` };
    filled(this.times, { ...frame, y: 8, height: Math.max(top - 20, 0) }, []);
    filled(this.map, { ...frame, y: top, height: bottom - top }, []);
    this.drawAxes(top, bottom);
  }

  drawAxes(top, bottom) {
    const level = (y, label) => [
      svg("path", { class: "rule", d: `M${AXIS_WIDTH} ${y}h${this.width}` }),
      svg("text", { x: AXIS_WIDTH - 6, y: y + 4, "text-anchor": "end" }, label),
    ];
    const parts = [0, 0.5, 1].flatMap((part) =>
      level(bottom - part * (bottom - top), formatBytes(part * this.bytes)),
    );
    if (this.slowest) parts.push(...level(8, formatTime(this.slowest)));
    const least = Math.max((this.span * 48) / this.width, 1);
    const decade = 10 ** Math.floor(Math.log10(least));
    const pitch = decade * [1, 2, 5, 10].find((factor) => factor * decade >= least);
    for (let step = Math.ceil(this.start / pitch) * pitch; step + 0.5 < this.start + this.span; step += pitch) {
      const x = AXIS_WIDTH + ((step + 0.5 - this.start) / this.span) * this.width;
      parts.push(svg("text", { x, y: bottom + 14, "text-anchor": "middle" }, String(step)));
    }
    this.axes.replaceChildren(...parts);
  }

  mark(marks) {
    this.marks = marks;
    for (const [item, element] of this.shapes) {
      element.classList.toggle("selected", item === marks.selected);
      element.classList.toggle("lit", marks.lit.has(item));
    }
    this.current = this.steps.filter((step) => step === marks.selected || marks.lit.has(step));
    this.now.setAttribute("d", this.current.map(({ step }) => `M${step} 0h1v1h-1z`).join(""));
  }

  reveal() {
    const step = this.current[0]?.step;
    if (step === undefined || (step >= this.start && step + 1 <= this.start + this.span)) return;
    this.start = step - this.span / 2;
    this.pan(0, 0);
  }

  neighbour(key) {
    const { selected, lit } = this.marks;
    if (selected?.role !== "buffer") return this.buffers.find((buffer) => lit.has(buffer)) ?? this.buffers[0];
    const [across, down] = ARROWS[key];
    if (across) return this.buffers[selected.index + across];
    const distance = (buffer) => (selected.offset - buffer.offset) * down;
    return this.buffers
      .filter((buffer) => buffer.first <= selected.last && buffer.last >= selected.first)
      .filter((buffer) => distance(buffer) > 0)
      .sort((a, b) => distance(a) - distance(b))[0];
  }
}
