// The mouse, touch, buttons and keys of a view. The view has `pan(dx, dy)`, `zoom(factor, x, y)`,
// `fit()`, and `neighbour(key)`, which tells what an arrow key selects.

const ZOOM_STEP = 1.4;
const PAN_STEP = 80;
// A press that moves fewer pixels is a click.
const DRAG_THRESHOLD = 4;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** The box or buffer that an element shows. */
const shownBy = new WeakMap();

function addPointerControls(canvas, view, select) {
  let press = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || !event.isPrimary) return;
    const target = event.target.closest(".box, .buffer, .bar");
    press = { x: event.clientX, y: event.clientY, target, dragging: false };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!press || !event.isPrimary) return;
    const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
    if (!press.dragging && Math.hypot(dx, dy) < DRAG_THRESHOLD) return;
    Object.assign(press, { x: event.clientX, y: event.clientY, dragging: true });
    view.pan(dx, dy);
  });
  canvas.addEventListener("pointerup", () => {
    if (press && !press.dragging) select(shownBy.get(press.target) ?? null);
    press = null;
  });
  canvas.addEventListener("pointercancel", () => (press = null));
  const turnWheel = (event) => {
    event.preventDefault();
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : PAN_STEP / 3;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (!event.ctrlKey && !event.metaKey) return view.pan(-dx, -dy);
    const { left, top } = canvas.getBoundingClientRect();
    view.zoom(ZOOM_STEP ** Math.max(Math.min(-dy / 40, 1), -1), event.clientX - left, event.clientY - top);
  };
  canvas.addEventListener("wheel", turnWheel, { passive: false });
}

function addControls(section, view, select) {
  const canvas = section.querySelector("svg");
  const zoom = (factor) => view.zoom(factor, canvas.clientWidth / 2, canvas.clientHeight / 2);
  const [zoomIn, zoomOut, fit] = [() => zoom(ZOOM_STEP), () => zoom(1 / ZOOM_STEP), () => view.fit()];
  // They have keys, so Tab passes them by.
  section.querySelector("h2").append(
    button({ tabindex: -1, "aria-label": "Zoom out" }, zoomOut, "−"),
    button({ tabindex: -1, "aria-label": "Zoom in" }, zoomIn, "+"),
    button({ tabindex: -1 }, fit, "Fit"),
  );
  addPointerControls(canvas, view, select);
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key];
    const action = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: fit }[event.key];
    if (!arrow && !action) return;
    event.preventDefault();
    if (action) return action();
    if (event.shiftKey) return view.pan(-arrow[0] * PAN_STEP, -arrow[1] * PAN_STEP);
    const next = view.neighbour(event.key);
    if (next) select(next);
  });
  new ResizeObserver(() => view.pan(0, 0)).observe(canvas);
}
