// A whole graph squeezed into a strip at the edge of its pane. It also serves as a scroll bar.

class Minimap {
  /** `jump(x, y)` is given the point of the graph that is pressed. */
  constructor(section, boxes, { left, right, height }, jump) {
    // A chain stays slim, and a box of a long graph still gets about a pixel.
    const width = Math.max(right - left, 3 * WIDEST_BOX);
    const start = (left + right - width) / 2;
    this.thickness = Math.max(BOX_HEIGHT, height / 500);
    const families = new Map(boxes.map((box) => [familyOf(box), []]));
    for (const box of boxes) families.get(familyOf(box)).push(box);
    this.matches = svg("path", { class: "found" });
    this.marked = svg("path", { class: "marked" });
    this.window = svg("rect", { class: "window" });
    this.element = svg(
      "svg",
      { viewBox: `${start} 0 ${width} ${height}`, preserveAspectRatio: "none" },
      ...[...families].map(([family, members]) => svg("path", { class: family, d: this.outline(members) })),
      this.matches,
      this.marked,
      this.window,
    );
    this.strip = section.appendChild(html("div", { class: "minimap", "aria-hidden": true }, this.element));

    const follow = (event) => {
      if (event.buttons !== 1) return;
      const frame = this.element.getBoundingClientRect();
      const [across, down] = [(event.clientX - frame.x) / frame.width, (event.clientY - frame.y) / frame.height];
      // Never into the void: to the box that looks nearest.
      const distance = (box) =>
        Math.hypot(((box.x - start) / width - across) * frame.width, (box.y / height - down) * frame.height);
      const nearest = boxes.reduce((best, box) => (distance(box) < distance(best) ? box : best));
      jump(nearest.x, down * height);
    };
    this.strip.addEventListener("pointerdown", (event) => {
      this.strip.setPointerCapture(event.pointerId);
      this.strip.onpointermove = follow;
      follow(event);
    });
    this.strip.addEventListener("lostpointercapture", () => (this.strip.onpointermove = null));
    // The graph keeps the keyboard.
    this.strip.addEventListener("mousedown", (event) => event.preventDefault());
  }

  outline(boxes) {
    return boxes.map(({ x, y, width }) => `M${x - width / 2} ${y}h${width}v${this.thickness}h${-width}z`).join("");
  }

  mark(marked, matches) {
    this.marked.setAttribute("d", this.outline(marked));
    this.matches.setAttribute("d", this.outline(matches));
  }

  /** Frames the part of the graph that is in sight. */
  show(sight) {
    filled(this.window, sight, []);
  }
}
