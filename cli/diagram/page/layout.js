// A layered layout, top to bottom. Each stage takes time in proportion to the boxes and the lanes,
// but for sorting a row:
//  1. A box goes in the row below its lowest source, and then sinks towards its readers.
//  2. An edge gets a lane in each row that it passes. The edges of one source share their lanes.
//  3. Sweeps sort each row by where its neighbours are, to undo crossings.
//  4. Sweeps move each row as near to its neighbours as its order and widths allow.

const BOX_HEIGHT = 52;
const ROW_PITCH = 78;
const BOX_GAP = 18;
const LANE_GAP = 12;
// An edge over more rows is not routed: nobody can follow it, and lanes would outnumber boxes.
const LONGEST_ROUTE = 48;
const ORDER_SWEEPS = 4;
const PLACE_SWEEPS = 12;

/** Gives each box its `row`. `above` and `below` are the edges that lead forward. */
function assignRows(boxes) {
  for (const box of boxes) {
    box.row = box.above.reduce((row, source) => Math.max(row, source.row + 1), 0);
    box.constant = box.role === "node" && box.above.every((source) => source.constant);
  }
  for (const box of [...boxes].reverse()) {
    // What prepares a weight belongs beside the layer that uses it.
    if (box.below.length < (box.constant ? 1 : Math.max(box.above.length, 1))) continue;
    box.row = box.below.reduce((row, reader) => Math.min(row, reader.row - 1), Infinity);
  }
}

/** The rows of cells, each a box or a lane. Gives each box its `cell` and its `lanes`. */
function makeCells(boxes) {
  const rows = [];
  const add = (row, width) => {
    const cell = { row, width, x: 0, up: [], down: [] };
    (rows[row] ??= []).push(cell);
    return cell;
  };
  const join = (upper, lower) => {
    upper.down.push(lower);
    lower.up.push(upper);
  };
  for (const box of boxes) box.cell = add(box.row, box.width);
  for (const box of boxes) {
    const trunk = [box.cell];
    for (const reader of box.below.filter((reader) => isRouted(box, reader))) {
      while (trunk.length < reader.row - box.row) {
        trunk.push(add(box.row + trunk.length, 0));
        join(trunk.at(-2), trunk.at(-1));
      }
      join(trunk[reader.row - box.row - 1], reader.cell);
    }
    box.lanes = trunk.slice(1);
  }
  return rows.filter(Boolean);
}

function isRouted(source, reader) {
  return reader.row > source.row && reader.row - source.row <= LONGEST_ROUTE;
}

/** Calls `visit(row, side)` going down, then up, and so on. `side` is the one just visited. */
function sweep(rows, count, visit) {
  for (let i = 0; i < count; ++i) {
    for (const row of i % 2 ? [...rows].reverse() : rows) visit(row, i % 2 ? "down" : "up", i);
  }
}

function meanX(cells, fallback) {
  return cells.length ? cells.reduce((sum, cell) => sum + cell.x, 0) / cells.length : fallback;
}

function orderRows(rows) {
  const number = (row) => row.forEach((cell, i) => (cell.x = i - (row.length - 1) / 2));
  rows.forEach(number);
  sweep(rows, ORDER_SWEEPS + 1, (row, side) => {
    for (const cell of row) cell.key = meanX(cell[side], cell.x);
    number(row.sort((a, b) => a.key - b.key));
  });
}

/**
 * Puts the cells as near to their `wish` as they can be, in order and apart. Without the room that
 * each needs, that is an isotonic regression: neighbours that collide move as one block.
 */
function settleRow(row) {
  const blocks = [];
  let start = 0;
  row.forEach((cell, i) => {
    const left = row[i - 1];
    if (left) start += (left.width + cell.width) / 2 + (left.width && cell.width ? BOX_GAP : LANE_GAP);
    cell.start = start;
    const block = { first: i, weight: cell.weight, sum: cell.weight * (cell.wish - start) };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).weight > block.sum / block.weight) {
      const { first, weight, sum } = blocks.pop();
      Object.assign(block, { first, weight: block.weight + weight, sum: block.sum + sum });
    }
    blocks.push(block);
  });
  blocks.forEach(({ first, weight, sum }, i) => {
    for (const cell of row.slice(first, blocks[i + 1]?.first)) cell.x = cell.start + sum / weight;
  });
}

function placeRows(rows) {
  sweep(rows, PLACE_SWEEPS + 1, (row, side, round) => {
    for (const cell of row) {
      const all = round === 0 || cell[side].length === 0 ? [...cell.up, ...cell.down] : cell[side];
      // Boxes line up with boxes and lanes with lanes, so that both run straight.
      const alike = all.filter((other) => !other.width === !cell.width);
      cell.wish = meanX(alike.length ? alike : all, cell.x);
      cell.weight = !alike.length ? 0.01 : cell.width ? 1 : 0.05;
    }
    settleRow(row);
  });
}

/** Gives each box, which has a `width`, the `x` of its middle and the `y` of its top. */
function layOut(boxes) {
  assignRows(boxes);
  const rows = makeCells(boxes);
  orderRows(rows);
  placeRows(rows);
  const bounds = { left: Infinity, right: -Infinity, height: 0 };
  for (const { x, width, row } of rows.flat()) {
    bounds.left = Math.min(bounds.left, x - width / 2);
    bounds.right = Math.max(bounds.right, x + width / 2);
    bounds.height = Math.max(bounds.height, row * ROW_PITCH + BOX_HEIGHT);
  }
  for (const box of boxes) Object.assign(box, { x: box.cell.x, y: box.row * ROW_PITCH });
  return bounds;
}

/** The SVG path of an edge, with its arrowhead. One that is not routed swings out to the right. */
function edgePath(source, reader) {
  const number = (value) => value.toFixed(1);
  if (!isRouted(source, reader)) {
    const [x0, x1] = [source, reader].map((box) => box.x + box.width / 2);
    const [y0, y1] = [source, reader].map((box) => box.y + BOX_HEIGHT / 2);
    const out = number(Math.max(x0, x1) + 60);
    return `M${number(x0)} ${y0}C${out} ${y0} ${out} ${y1} ${number(x1)} ${y1}m5 -3l-5 3l5 3`;
  }
  let [x, y] = [source.x, source.y + BOX_HEIGHT];
  let path = `M${number(x)} ${y}`;
  const curveTo = (toX, toY) => {
    const middle = (y + toY) / 2;
    path += `C${number(x)} ${middle} ${number(toX)} ${middle} ${number(toX)} ${toY}`;
    x = toX;
  };
  for (const lane of source.lanes.slice(0, reader.row - source.row - 1)) {
    curveTo(lane.x, lane.row * ROW_PITCH);
    y = lane.row * ROW_PITCH + BOX_HEIGHT;
    path += `V${y}`;
  }
  const reach = reader.width / 2 - 16;
  curveTo(Math.min(Math.max(x, reader.x - reach), reader.x + reach), reader.y - 4);
  return `${path}v4m-3 -5l3 5l3 -5`;
}
