// Scales, and the frame of a chart.

function range(length) {
  return Array.from({ length: Math.max(length, 0) }, (_, k) => k);
}

function clamp(value, least, most) {
  return Math.max(Math.min(value, most), least);
}

/** The least and the greatest, or `null` if there are none. */
function extremes(values) {
  if (values.length === 0) return null;
  return [values.reduce((x, y) => Math.min(x, y)), values.reduce((x, y) => Math.max(x, y))];
}

/** A scale gives a value's `share` of an axis, and `ticks` that are each a value and a label. */
function linearScale([low, high]) {
  // Halves, since the span itself may overflow.
  const half = high / 2 - low / 2 || Math.abs(low) / 2 || 1;
  const share = (value) => 0.5 + (0.46 * (value - (low / 2 + high / 2))) / half;
  const power = 10 ** Math.floor(Math.log10(half / 2));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= half / 2.5) * power;
  const values = range(9).map((k) => (Math.floor(low / step) + k - 1) * step);
  const inside = values.filter((value) => share(value) >= 0 && share(value) <= 1);
  return { share, ticks: inside.map((value) => [value, brief(value, 12)]) };
}

function logScale([low, high], label = (power) => brief(10 ** power, 1)) {
  const first = Math.floor(Math.log10(low));
  const decades = Math.max(Math.ceil(Math.log10(high)) - first, 1);
  const step = Math.ceil(decades / 4);
  const powers = range(Math.floor(decades / step) + 1).map((k) => first + k * step);
  return {
    share: (value) => (Math.log10(value) - first) / decades,
    ticks: powers.map((power) => [10 ** power, label(power)]),
  };
}

/** A picture with margins for labels. `x` and `y` turn a share of an axis into pixels. */
function chart(width, height, labelsDown, bottom = 22) {
  const longest = labelsDown.reduce((length, label) => Math.max(length, label.length), 2);
  const area = { left: 10 + 6.6 * longest, top: 8, right: width - 6, bottom: height - bottom };
  const picture = svg("svg", { width, height, role: "img" });
  const x = (share) => area.left + share * (area.right - area.left);
  const y = (share) => area.bottom - share * (area.bottom - area.top);
  const add = (tag, attributes, ...children) => {
    return picture.appendChild(svg(tag, attributes, ...children));
  };
  let labelledTo = -Infinity;
  return {
    picture,
    area,
    x,
    y,
    add,
    labelDown(at, text) {
      add("text", { x: area.left - 7, y: at + 3.5, "text-anchor": "end" }, text);
    },
    /** Labels come from left to right. One with no room is left out. */
    labelAcross(at, text, kind = "") {
      const half = 3.3 * text.length;
      const middle = Math.min(Math.max(at, half), width - half);
      if (middle - half < labelledTo + 6) return;
      labelledTo = middle + half;
      add("text", { x: middle, y: area.bottom + 15, "text-anchor": "middle", class: kind }, text);
    },
    ruleAcross(at, text) {
      add("path", { class: "grid", d: `M${area.left} ${Math.round(at) + 0.5}H${area.right}` });
      this.labelDown(at, text);
    },
  };
}

function labelsOf(scale) {
  return scale.ticks.map(([, label]) => label);
}

/** One path with a round dot at each point, which is far lighter than a circle for each. */
function dots(kind, points) {
  const d = points.map(({ x, y }) => `M${x.toFixed(1)} ${y.toFixed(1)}h0`).join("");
  return svg("path", { class: `dots ${kind}`, d });
}

function squareAround({ x, y }, radius) {
  return { x: x - radius, y: y - radius, width: 2 * radius, height: 2 * radius };
}

/** The item of the least distance, if that is within `reach`. */
function nearest(items, distanceOf, reach) {
  let found = null;
  for (const item of items) {
    const distance = distanceOf(item);
    if (distance <= reach) [found, reach] = [item, distance];
  }
  return found;
}
