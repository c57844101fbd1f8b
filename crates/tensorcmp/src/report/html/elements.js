// Building the document. Strings only ever become text nodes, so a name cannot be markup.

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child) element.append(child);
  }
  return element;
}

/** An HTML element. An attribute whose value is a function listens for that event. */
function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Labelled values. A label that repeats is shown once. */
function definitions(kind, pairs) {
  const entry = ([label, value], k) => [
    label !== pairs[k - 1]?.[0] && html("dt", {}, label),
    html("dd", {}, value),
  ];
  return pairs.length > 0 && html("dl", { class: kind }, pairs.map(entry));
}

/** A finding or a warning. */
function remark(kind, code, ...text) {
  return html("p", { class: `remark ${kind}` }, html("b", {}, code), html("span", {}, text));
}

function figure(kind, title, subtitle, ...content) {
  const caption = html("figcaption", {}, html("h3", {}, title), html("span", {}, subtitle));
  return html("figure", { class: kind }, caption, content);
}

function legendKey(kind, text) {
  return html("span", { class: "key" }, html("i", { class: kind }), text);
}

/** A picture that is drawn by `draw(width)`, and again whenever its width changes. */
function fitted(draw) {
  const box = html("div", { class: "fitted" });
  let drawnWidth = 0;
  const observer = new ResizeObserver(() => {
    if (!box.isConnected) return observer.disconnect();
    if (box.clientWidth === drawnWidth) return;
    drawnWidth = box.clientWidth;
    hideTooltip(box);
    box.replaceChildren(draw(Math.max(drawnWidth, 200)));
  });
  observer.observe(box);
  return box;
}
