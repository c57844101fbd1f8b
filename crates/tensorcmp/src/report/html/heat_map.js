// Where the errors lie. Each cell shows its worst element.

const SHADES = 10;

/** Up to this many marked cells are circled, or they would be easy to miss. */
const MOST_CIRCLED = 6;

/** Colours on a logarithmic scale, which leaves out the smallest twentieth as mere luck. */
function ramp(kind, title, cells) {
  const errors = Float64Array.from(cells, (cell) => cell.error).sort();
  const high = errors.at(-1);
  const low = Math.max(errors[Math.floor(errors.length / 20)], high / 1e6);
  const shade = ({ error }) => {
    const share = Math.log(Math.max(error, low) / low) / Math.log(high / low);
    return low < high ? Math.round(share * SHADES) : SHADES;
  };
  const layers = range(SHADES + 1).map((level) => ({
    attributes: { class: `shade ${kind}`, style: `--level: ${(100 * level) / SHADES}%` },
    cells: cells.filter((cell) => shade(cell) === level),
  }));
  const bar = html("i", { class: `ramp ${kind} ${low < high ? "" : "flat"}` });
  const ends = cells.length > 0 && [low < high && brief(low, 2), bar, brief(high, 2)];
  return { layers, key: ends && html("span", { class: "key" }, html("b", {}, title), ends) };
}

/** Indices at round places along an axis of the map, no more than `most`. */
function roundPlaces(extent, most) {
  const step = 2 ** Math.max(Math.ceil(Math.log2(extent / most)), 0);
  return range(Math.ceil(extent / step)).map((k) => k * step);
}

/** Rows to label: where the outermost axes step, going inward until there are a few. */
function rowLabels(shape, grid) {
  const lastAxis = shape.findLastIndex((extent) => extent > 1);
  let inner = grid.is_wrapped ? 1 : grid.rows;
  for (const extent of grid.is_wrapped ? [] : shape.slice(0, lastAxis)) {
    if (grid.rows / inner < 4) inner /= extent;
  }
  return roundPlaces(grid.rows / inner, 8).map((outer) => {
    const index = coordinates(shape, outer * inner * grid.columns);
    const shown = grid.is_wrapped ? index : index.slice(0, lastAxis);
    return [outer * inner, shown.length === 1 ? String(shown[0]) : bracketed(shown)];
  });
}

/** As in the table of the worst: a mismatch first, then the largest error, then the lowest index. */
function worstOf(cells) {
  const larger = (x, y) => (x.error > y.error) - (x.error < y.error);
  const order = (x, y) => x.isMismatch - y.isMismatch || larger(x, y) || y.index - x.index;
  return cells.reduce((worst, cell) => (order(cell, worst) > 0 ? cell : worst));
}

/** Corners around a cell, which leave its colour in sight. */
function sights({ x, y, width, height }) {
  const [across, down] = [width, height].map((size) => Math.max(size / 2 + 1, 7));
  const corner = (h, v) => {
    const [left, top] = [x + width / 2 + h * across, y + height / 2 + v * down];
    return `M${left - 4 * h} ${top}H${left}v${-4 * v}`;
  };
  const d = [corner(-1, -1), corner(1, -1), corner(1, 1), corner(-1, 1)].join("");
  return svg("g", { class: "sights" }, svg("path", { class: "halo", d }), svg("path", { d }));
}

function heatMap(tensor, cells, mostHeight) {
  const { grid, sampled } = tensor.picture;
  cells.forEach((cell, k) => {
    cell.row = Math.floor(k / grid.width);
    cell.column = k % grid.width;
  });
  const strays = cells.filter((cell) => cell.error === Infinity);
  const wrong = cells.filter((cell) => cell.isMismatch && cell.error < Infinity);
  const rest = cells.filter((cell) => !cell.isMismatch && cell.error > 0 && cell.error < Infinity);
  const circled = [strays, wrong].filter((marked) => marked.length <= MOST_CIRCLED).flat();
  const selected = cells.filter((cell) => cell.isSelected);
  const worst = worstOf(selected.length > 0 ? selected : cells);
  const ramps =
    strays.length + wrong.length > 0
      ? [ramp("good", "no mismatch", rest), ramp("bad", "mismatch", wrong)]
      : [ramp("plain", "error", rest)];
  const layers = ramps.flatMap((own) => own.layers);
  layers.push({ attributes: { class: "stray" }, cells: strays });

  const draw = (width) => {
    const labels = rowLabels(tensor.shape, grid);
    const height = 30 + Math.min(grid.height * 32, mostHeight);
    const plot = chart(
      width,
      height,
      labels.map(([, label]) => label),
    );
    const { area, add } = plot;
    const across = (area.right - area.left) / grid.width;
    const down = (area.bottom - area.top) / grid.height;
    const boxOf = ({ row, column }) => ({
      x: area.left + column * across,
      y: area.top + row * down,
      width: across,
      height: down,
    });
    const transform = `translate(${area.left} ${area.top}) scale(${across} ${down})`;
    for (const layer of [{ attributes: { class: "equal" }, cells: selected }, ...layers]) {
      const d = layer.cells.map(({ row, column }) => `M${column} ${row}h1v1h-1z`).join("");
      add("path", { ...layer.attributes, d, transform, "shape-rendering": "crispEdges" });
    }
    for (const box of down < 16 ? circled.map(boxOf) : []) {
      add("circle", { class: "ring", cx: box.x + across / 2, cy: box.y + down / 2, r: 14 });
    }
    plot.picture.append(sights(boxOf(worst)));
    for (const [row, label] of labels) {
      plot.labelDown(area.top + ((row + 0.5) / grid.cell_height) * down, label);
    }
    for (const column of roundPlaces(grid.columns, width / 56)) {
      const label = grid.is_wrapped && grid.rows > 1 ? `+${column}` : String(column);
      plot.labelAcross(area.left + ((column + 0.5) / grid.cell_width) * across, label);
    }
    return hoverable(plot.picture, (x, y, reach) => {
      const box = boxOf(worst);
      const isAimedAt = Math.hypot(box.x + across / 2 - x, box.y + down / 2 - y) < reach;
      if (isAimedAt) return { ...describe(tensor, worst), box };
      const row = Math.floor((y - area.top) / down);
      const column = Math.floor((x - area.left) / across);
      const cell = column >= 0 && column < grid.width && cells[row * grid.width + column];
      return cell && { ...describe(tensor, cell), box: boxOf(cell) };
    });
  };

  const size = [grid.cell_height, grid.cell_width].slice(grid.is_wrapped).map(count).join(" × ");
  let subtitle =
    cells.length < grid.len ? `each cell shows the worst of ${size}` : "every element";
  if (sampled) subtitle = `${sampleNote(sampled)}; cells of ${size}`;
  const keys = [
    ramps.map(({ key }) => key),
    legendKey("corners", `worst ${bracketed(coordinates(tensor.shape, worst.index))}`),
    strays.length > 0 && legendKey("stray", "NaN or Inf"),
    selected.some((cell) => !cell.isMismatch && cell.error === 0) && legendKey("equal", "equal"),
    selected.length < cells.length && html("span", { class: "key" }, "blank: not selected"),
  ];
  return figure("heat-map", "Absolute error", subtitle, fitted(draw), html("p", {}, keys));
}

function sampleNote(sampled) {
  return `sampled: ${count(sampled)} elements`;
}
