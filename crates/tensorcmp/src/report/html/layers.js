// The error of each tensor, in the report's order.

const LABEL_LENGTH = 22;

function sharedEnd(x, y) {
  let length = 0;
  while (length < x.length && x.at(-1 - length) === y.at(-1 - length)) length += 1;
  return length;
}

/** A name's end says most, unless another name ends alike. */
function shortNames(names) {
  const letters = names.map((name) => [...name]);
  return letters.map((own) => {
    if (own.length <= LABEL_LENGTH + 1) return own.join("");
    const shared = letters.map((other) => (other === own ? 0 : sharedEnd(own, other)));
    const end = clamp(own.length - Math.max(...shared) + 6, LABEL_LENGTH, own.length);
    const start = end - LABEL_LENGTH;
    return `${start > 0 ? "…" : ""}${own.slice(start, end).join("")}${end < own.length ? "…" : ""}`;
  });
}

function layerChart(report, choose) {
  const { tensors } = report;
  const isPlotted = (tensor) => tensor.metrics || tensor.verdict === "shape_mismatch";
  const plotted = tensors.filter(isPlotted);
  const errors = plotted.map((tensor) => (tensor.metrics ? tensor.badness : Infinity));
  const scale = logScale(extremes(errors.filter((x) => x > 0 && x < Infinity)) ?? [1e-3, 1]);
  // A logarithm has no place for zero or infinity, so they get rules of their own.
  const floor = errors.includes(0) ? 0.16 : 0;
  const ceiling = errors.includes(Infinity) ? 0.84 : 1;
  const share = (error) => {
    if (error === 0 || error === Infinity) return Math.min(error, 1);
    return floor + (ceiling - floor) * scale.share(error);
  };
  const ticks = [...scale.ticks];
  if (floor > 0) ticks.push([0, "0"]);
  if (ceiling < 1) ticks.push([Infinity, "inf"]);

  let chosen = null;
  let markChosen = () => {};
  const draw = (width) => {
    const frame = chart(width, 150, labelsOf({ ticks }));
    const { area, add } = frame;
    for (const [error, label] of ticks) frame.ruleAcross(frame.y(share(error)), label);
    const points = plotted.map((tensor, k) => {
      return { tensor, x: frame.x((k + 0.5) / plotted.length), y: frame.y(share(errors[k])) };
    });
    const first = points.find(({ tensor }) => tensor.divergence);
    if (first) {
      const box = { x: first.x, y: area.top, height: area.bottom - area.top };
      add("rect", { ...box, width: area.right - first.x, class: "aftermath" });
      add("path", { class: "entry", d: `M${first.x} ${area.top}V${area.bottom}` });
    }
    if (report.is_recorded) {
      add("path", { class: "trace", d: `M${points.map(({ x, y }) => `${x} ${y}`).join("L")}` });
    }
    const size = points.length > width / 5 ? "small" : "large";
    for (const kind of ["good", "bad"]) {
      const own = points.filter(({ tensor }) => (tensor.verdict === "pass") === (kind === "good"));
      frame.picture.append(dots(`${kind} ${size}`, own));
    }
    const step = Math.ceil(points.length / (width / 180));
    const named = points.filter((_, k) => k % step === Math.max(points.indexOf(first), 0) % step);
    shortNames(named.map(({ tensor }) => tensor.name)).forEach((name, k) => {
      frame.labelAcross(named[k].x, name, named[k] === first ? "bad" : "");
    });
    const ring = add("circle", { class: "ring chosen" });
    markChosen = () => {
      const point = points.find(({ tensor }) => tensor === chosen);
      fill(ring, point ? { cx: point.x, cy: point.y, r: 7 } : { r: 0 }, []);
    };
    markChosen();
    return hoverable(frame.picture, (x, y) => {
      const point = nearest(points, (p) => Math.hypot(p.x - x, (p.y - y) / 8), 40);
      if (!point) return null;
      const { tensor } = point;
      const rows = [["verdict", verdictOf(tensor)]];
      if (tensor.metrics) rows.push(["rel_l2", errorText(tensor, "rel_l2")]);
      return {
        title: tensor.name,
        rows,
        box: squareAround(point, 6),
        choose: () => choose(tensor),
      };
    });
  };

  const title = report.is_recorded ? "Error by layer" : "Error by tensor";
  const order = report.is_recorded ? "in order of execution" : "by name: no order was recorded";
  return {
    element: plotted.length > 1 && figure("card layers", title, `rel_l2, ${order}`, fitted(draw)),
    show(tensor) {
      chosen = tensor;
      markChosen();
    },
  };
}
