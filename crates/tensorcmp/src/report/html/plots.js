// The histogram of distances, and actual against expected.

/** 1,024 is 1K, and so on. */
function powerOfTwo(exponent) {
  return `${2 ** (exponent % 10)}${["", ..."KMGTPE"][Math.floor(exponent / 10)]}`;
}

function powerOfTen(exponent) {
  return exponent < 15 ? `${10 ** (exponent % 3)}${["", ..."kMGT"][Math.floor(exponent / 3)]}` : "";
}

function ulpHistogram(tensor, height) {
  const {
    ulps: [bins, beyond],
    sampled,
  } = tensor.picture;
  const bars = range(Math.max(bins.length, 6)).map((bin) => {
    const end = 1n << BigInt(bin);
    const span = bin < 2 ? bin : `${count(end / 2n)} to ${count(end - 1n)}`;
    const label = bin === 0 ? "0" : powerOfTwo(bin - 1);
    return { total: bins[bin] ?? 0, kind: "bar", label, title: `${span} ULP` };
  });
  if (beyond > 0) {
    bars.push({ total: beyond, kind: "stray", label: "inf", title: "NaN, Inf or out of range" });
  }
  const all = sampled ?? tensor.compared;
  const scale = logScale([1, extremes(bars.map((bar) => bar.total))[1]], powerOfTen);

  const draw = (width) => {
    const plot = chart(width, height, labelsOf(scale));
    // A count of one must have some height too.
    const level = (total) => plot.y(0.07 + 0.93 * scale.share(total));
    for (const [total, label] of scale.ticks) plot.ruleAcross(level(total), label);
    const pitch = (plot.x(1) - plot.x(0)) / bars.length;
    const labelStep = Math.ceil(34 / pitch);
    bars.forEach((bar, k) => {
      const y = bar.total > 0 ? level(bar.total) : plot.y(0);
      bar.box = {
        x: plot.x(0) + (k + 0.08) * pitch,
        y,
        width: 0.84 * pitch,
        height: plot.y(0) - y,
      };
      plot.add("rect", { ...bar.box, class: bar.kind, rx: 1.5 });
      const isCrowded = beyond > 0 && k + labelStep >= bars.length;
      if ((k % labelStep === 0 && !isCrowded) || bar.kind === "stray") {
        plot.labelAcross(plot.x(0) + (k + 0.5) * pitch, bar.label);
      }
    });
    return hoverable(plot.picture, (x) => {
      const bar = bars[Math.floor((x - plot.x(0)) / pitch)];
      const rows = bar && [
        ["elements", count(bar.total)],
        ["share", percent(bar.total, all)],
      ];
      return bar && { title: bar.title, rows, box: bar.box };
    });
  };
  const subtitle = sampled
    ? sampleNote(sampled)
    : `elements by steps of ${tensor.types.split(" ")[0]}`;
  return figure("histogram", "ULP distance", subtitle, fitted(draw));
}

/** A mask such as -1e9 would squeeze everything else into one dot, so the axes end before it. */
function usefulExtremes(elements) {
  const valuesOf = (list) => list.flatMap(({ a, e }) => [a, e]);
  const sizes = Float64Array.from(elements, ({ e }) => Math.abs(e))
    .filter((x) => x > 0)
    .sort();
  const gap = sizes.findIndex((size, k) => k >= 8 && size > 100 * sizes[k - 1] && size >= 1e3);
  const isMask = ({ e, isMismatch }) => gap > 0 && Math.abs(e) >= sizes[gap] && !isMismatch;
  return extremes(valuesOf(elements.filter((element) => !isMask(element)))) ?? [-1, 1];
}

function scatterPlot(tensor, cells, height) {
  const { sample, sampled, grid } = tensor.picture;
  const elements = [...unpack(sample), ...cells]
    .map((element) => ({
      ...element,
      a: Number(element.actual[0]),
      e: Number(element.expected[0]),
    }))
    .filter(({ a, e }) => Number.isFinite(a) && Number.isFinite(e));
  const scale = linearScale(usefulExtremes(elements));
  const isInside = (value) => scale.share(value) >= 0 && scale.share(value) <= 1;

  const draw = (width) => {
    const plot = chart(width, height, labelsOf(scale));
    for (const [value, label] of scale.ticks) {
      plot.ruleAcross(plot.y(scale.share(value)), label);
      plot.labelAcross(plot.x(scale.share(value)), label);
    }
    plot.add("path", {
      class: "diagonal",
      d: `M${plot.x(0)} ${plot.y(0)}L${plot.x(1)} ${plot.y(1)}`,
    });
    const points = elements
      .filter(({ a, e }) => isInside(a) && isInside(e))
      .map((element) => {
        return { element, x: plot.x(scale.share(element.e)), y: plot.y(scale.share(element.a)) };
      });
    for (const kind of ["good", "bad"]) {
      const own = points.filter(({ element }) => element.isMismatch === (kind === "bad"));
      plot.picture.append(dots(`${kind} ${own.length > 30 ? "small" : "large"}`, own));
    }
    return hoverable(plot.picture, (x, y) => {
      const point = nearest(points, (p) => Math.hypot(p.x - x, p.y - y), 16);
      return point && { ...describe(tensor, point.element), box: squareAround(point, 4) };
    });
  };
  const notes = [
    sampled ? sampleNote(sampled) : cells.length < grid.len && "a sample, and the worst",
    cells.some((cell) => cell.actual.length + cell.expected.length > 2) && "real parts",
    elements.some(({ e }) => !isInside(e)) && "masks left out",
  ];
  return figure(
    "scatter",
    "Actual against expected",
    notes.filter(Boolean).join("; "),
    fitted(draw),
  );
}
