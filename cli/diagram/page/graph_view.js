// One graph in its pane. Only the bands of rows that are in sight are in the document.

const BAND_ROWS = 16;
const MARGIN = 24;
const PADDING = 10;
const WIDEST_BOX = 250;
const LEAST_READABLE_SCALE = 0.85;
// Below this, text is a smudge that takes long to draw.
const LEAST_LETTERED_SCALE = 0.35;
// Pixels to a character, near enough for any font: measuring thousands of texts is slow.
const TITLE_ADVANCE = 8.4;
const TEXT_ADVANCE = 6.3;
const LONGEST_AXIS_NAME = 16;

/** Names differ at their ends, so those are kept. */
function shortened(text, room, advance) {
  const characters = [...text];
  const most = Math.max(Math.floor(room / advance), 2);
  return characters.length <= most ? text : `…${characters.slice(1 - most).join("")}`;
}

/** A step names all its nodes if they fit, and else the first and how many more. */
function nameRowOf({ name, nodes }) {
  const fits = name.length * TEXT_ADVANCE + 2 * PADDING <= WIDEST_BOX;
  if (nodes.length < 2 || fits) return { left: name, right: "" };
  return { left: nodes[0], right: `+${nodes.length - 1}` };
}

/** An exporter's long name for an axis would crowd out the sizes. The panel has it. */
function briefShapeOf({ shape, graph }) {
  if (graph === "after") return shape;
  const axes = shape.split("×");
  return axes.map((axis) => (axis.length > LONGEST_AXIS_NAME ? "?" : axis)).join("×");
}

/** The texts of a box: three rows, each with a left and a right part. */
function rowsOf(box) {
  const number = box.step === null ? "" : `#${box.step}`;
  const place = [box.backend, number].filter(Boolean).join(" · ");
  const when = [box.scope.split(" › ").at(-1), box.time && formatTime(box.time)].filter(Boolean).join(" · ");
  return [
    { left: box.title, right: place, advance: TITLE_ADVANCE },
    { ...nameRowOf(box), advance: TEXT_ADVANCE },
    { left: briefShapeOf(box), right: when, advance: TEXT_ADVANCE },
  ].map((row) => ({ ...row, taken: 2 * PADDING + (row.right ? row.right.length + 1 : 0) * TEXT_ADVANCE }));
}

function widthOf(box) {
  const widths = rowsOf(box).map(({ left, advance, taken }) => left.length * advance + taken);
  return Math.ceil(Math.min(Math.max(...widths, 84), WIDEST_BOX));
}

function drawBox(box, slowest) {
  const { width } = box;
  const family = familyOf(box);
  const element = svg(
    "g",
    { class: `box ${family}`, transform: `translate(${(box.x - width / 2).toFixed(1)} ${box.y})` },
    svg("title", {}, [box.title, box.name, box.shape].join("\n")),
    svg("rect", { class: "frame", width, height: BOX_HEIGHT, rx: family === "port" ? 16 : 6 }),
  );
  rowsOf(box).forEach(({ left, right, advance, taken }, i) => {
    const y = 17 + 13.5 * i;
    const text = shortened(left, width - taken + 1, advance);
    element.append(svg("text", { class: i ? "" : "title", x: PADDING, y }, text));
    if (right) element.append(svg("text", { class: "aside", x: width - PADDING, y }, right));
  });
  if (box.time) {
    const length = ((width - 2 * PADDING) * box.time) / slowest;
    element.append(svg("rect", { class: "heat", x: PADDING, y: BOX_HEIGHT - 5, width: length, height: 3 }));
  }
  shownBy.set(element, box);
  return element;
}

class GraphView {
  constructor(section, boxes, select) {
    this.boxes = boxes;
    this.canvas = section.querySelector("svg");
    for (const box of boxes) box.width = widthOf(box);
    this.bounds = layOut(boxes);
    this.slowest = boxes.reduce((most, box) => Math.max(most, box.time), 0);
    this.bands = [];
    for (const box of boxes) {
      (this.bands[Math.floor(box.row / BAND_ROWS)] ??= { boxes: [] }).boxes.push(box);
    }
    [this.edgeLayer, this.litEdges, this.boxLayer] = [svg("g"), svg("g"), svg("g")];
    this.world = svg("g", { class: "world" }, this.edgeLayer, this.litEdges, this.boxLayer);
    this.canvas.append(this.world);
    this.marks = { selected: null, lit: new Set(), matches: new Set() };
    if (this.wholeScale() < LEAST_READABLE_SCALE) {
      this.minimap = new Minimap(section, boxes, this.bounds, (x, y) => this.centre(x, y));
    }
    addControls(section, this, select);
    this.fit(LEAST_READABLE_SCALE);
  }

  wholeScale() {
    const { left, right, height } = this.bounds;
    const [width, room] = [this.canvas.clientWidth, this.canvas.clientHeight];
    return Math.min((width - 2 * MARGIN) / (right - left), (room - 2 * MARGIN) / height, 1);
  }

  /** Shows it all, or its beginning if that would take a scale below `least`. */
  fit(least = 0) {
    const { left, right, height } = this.bounds;
    const [width, room] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const whole = this.wholeScale();
    this.leastScale = Math.max(Math.min(whole, LEAST_LETTERED_SCALE / 2), 1e-4);
    this.scale = Math.max(whole, least, this.leastScale);
    const first = this.boxes.reduce((top, box) => (!box.constant && box.row < top.row ? box : top));
    const middle = (right - left) * this.scale > width ? (first.below[0] ?? first).x : (left + right) / 2;
    this.x = width / 2 - middle * this.scale;
    const spare = room - height * this.scale;
    this.y = spare > 0 ? spare / 2 : MARGIN - first.y * this.scale;
    this.pan(0, 0);
  }

  zoom(factor, x, y) {
    factor = Math.min(Math.max(this.scale * factor, this.leastScale), 3) / this.scale;
    this.scale *= factor;
    this.pan((this.x - x) * (factor - 1), (this.y - y) * (factor - 1));
  }

  /** Puts a point of the graph in the middle of the pane, at a scale that can be read. */
  centre(x, y) {
    if (this.scale < LEAST_LETTERED_SCALE) this.scale = LEAST_READABLE_SCALE;
    this.x = this.canvas.clientWidth / 2 - x * this.scale;
    this.y = this.canvas.clientHeight / 2 - y * this.scale;
    this.pan(0, 0);
  }

  /** Keeps a part of the graph in sight. */
  pan(dx, dy) {
    const { left, right, height } = this.bounds;
    const [width, room] = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.x = Math.min(Math.max(this.x + dx, MARGIN - right * this.scale), width - MARGIN - left * this.scale);
    this.y = Math.min(Math.max(this.y + dy, MARGIN - height * this.scale), room - MARGIN);
    this.world.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
    this.world.classList.toggle("distant", this.scale < LEAST_LETTERED_SCALE);
    const { x, y, scale } = this;
    this.minimap?.show({ x: -x / scale, y: -y / scale, width: width / scale, height: room / scale });

    const bandAt = (y) => (y - this.y) / this.scale / ROW_PITCH / BAND_ROWS;
    // An edge is drawn with its reader, which may lie below.
    const [first, last] = [bandAt(0) - 1, bandAt(room) + LONGEST_ROUTE / BAND_ROWS];
    this.bands.forEach((band, i) => {
      if (i < first || i > last) {
        band.edges?.remove();
        band.element?.remove();
      } else if (!band.element?.isConnected) {
        if (!band.element) this.drawBand(band);
        this.edgeLayer.append(band.edges);
        this.boxLayer.append(band.element);
      }
    });
  }

  drawBand(band) {
    const paths = { edge: "", "edge loose": "" };
    band.element = svg("g");
    for (const box of band.boxes) {
      box.element = band.element.appendChild(drawBox(box, this.slowest));
      this.markBox(box);
      for (const source of box.sources) {
        if (isRouted(source, box)) {
          paths[source === box.decider ? "edge loose" : "edge"] += edgePath(source, box);
        } else {
          // A stub, which selecting the box completes.
          paths["edge loose"] += `M${box.x + box.width / 2} ${box.y + BOX_HEIGHT / 2}h14`;
        }
      }
    }
    band.edges = svg("g", {}, ...Object.entries(paths).map(([kind, d]) => svg("path", { class: kind, d })));
  }

  markBox(box) {
    box.element.classList.toggle("selected", box === this.marks.selected);
    box.element.classList.toggle("lit", this.marks.lit.has(box));
    box.element.classList.toggle("match", this.marks.matches.has(box));
  }

  mark(marks) {
    this.marks = marks;
    for (const box of this.boxes) if (box.element) this.markBox(box);
    const box = this.boxes.includes(marks.selected) ? marks.selected : { sources: [], readers: [] };
    const edges = [
      ...box.sources.map((source) => edgePath(source, box)),
      ...box.readers.map((reader) => edgePath(box, reader)),
    ];
    this.litEdges.replaceChildren(svg("path", { class: "edge lit", d: edges.join("") }));
    this.minimap?.mark(this.marked(), this.boxes.filter((each) => marks.matches.has(each)));
  }

  /** The boxes that are selected or lit. */
  marked() {
    return this.boxes.filter((box) => box === this.marks.selected || this.marks.lit.has(box));
  }

  /** Brings the marked boxes into sight, or the last of them if they do not fit. */
  reveal() {
    const marked = this.marked();
    if (marked.length === 0) return;
    const [width, room] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const inSight = (box) => {
      const [x, y] = [this.x + box.x * this.scale, this.y + box.y * this.scale];
      const half = (box.width / 2) * this.scale;
      return x > half && x < width - half && y > 0 && y < room - BOX_HEIGHT * this.scale;
    };
    if (this.scale >= LEAST_LETTERED_SCALE && marked.every(inSight)) return;
    this.scale = Math.max(this.scale, LEAST_READABLE_SCALE);
    for (const boxes of [marked, marked.slice(-1)]) {
      const mean = (key) => boxes.reduce((sum, box) => sum + box[key], 0) / boxes.length;
      this.centre(mean("x"), mean("y") + BOX_HEIGHT / 2);
      if (marked.every(inSight)) break;
    }
  }

  neighbour(key) {
    const [box] = this.marked();
    if (!box || box !== this.marks.selected) return box ?? this.boxes[0];
    if (key === "ArrowUp") return box.above.at(-1);
    if (key === "ArrowDown") return box.below[0];
    return this.boxes[box.index + ARROWS[key][0]];
  }
}
