// The one tooltip, and the outline around what it describes.

/** How far a finger may miss a mark by. */
const FINGER_REACH = 12;

const tooltip = html("div", { class: "tooltip", role: "tooltip", hidden: "" });
const cursor = svg("rect", { class: "cursor", rx: 1 });

/** Hides it if it describes something inside `part` of the page. */
function hideTooltip(part = document) {
  if (!part.contains(cursor)) return;
  tooltip.hidden = true;
  cursor.remove();
}

// A tap keeps its tooltip until the next one, anywhere.
document.addEventListener("pointerdown", () => hideTooltip(), { capture: true });

/**
 * Gives a picture a tooltip. `find(x, y, reach)` says what lies at a point, if anything: its
 * `title`, its `rows`, the `box` to outline and, if a click should do something, `choose`.
 */
function hoverable(picture, find) {
  const isTouch = (event) => event.pointerType === "touch";
  const target = (event) => {
    const { left, top } = picture.getBoundingClientRect();
    return find(event.clientX - left, event.clientY - top, isTouch(event) ? FINGER_REACH : 0);
  };
  const move = (event) => {
    const found = target(event);
    if (!found) return hideTooltip();
    picture.append(fill(cursor, found.box, []));
    tooltip.replaceChildren(html("b", {}, found.title), definitions("", found.rows));
    tooltip.hidden = false;
    const { right, bottom } = picture.getBoundingClientRect();
    const beside = (at, size, end) => Math.max(at + size + 16 > end ? at - size - 16 : at + 16, 0);
    tooltip.style.left = `${scrollX + beside(event.clientX, tooltip.offsetWidth, right)}px`;
    tooltip.style.top = `${scrollY + beside(event.clientY, tooltip.offsetHeight, bottom)}px`;
  };
  const listeners = {
    pointermove: move,
    pointerdown: move,
    // A finger leaves as soon as it is lifted, and is cancelled if it scrolls the page.
    pointerleave: (event) => isTouch(event) || hideTooltip(),
    pointercancel: () => hideTooltip(),
    click: (event) => target(event)?.choose?.(),
  };
  return fill(picture, listeners, []);
}
