// The table of tensors, with its controls.

/** Rows are added as they are scrolled to, so that any number of tensors is quick. */
const ROWS_AT_ONCE = 100;

/** Less than the height of those rows, or there would be nothing to scroll. */
const TALLEST_TABLE = 2400;

/** In a narrow window, a longer name wraps. */
const NAME_LENGTH = 26;

function tensorTable({ tensors }, choose) {
  const [body, tally, noMatch] = [html("tbody"), html("output"), html("p", { class: "no-match" })];
  let [ordered, listed, chosen] = [tensors, tensors, null];
  /** The row that the keys move from. After a sort or a filter, that is above the top one. */
  let current = -1;

  const row = (tensor) => {
    const attributes = { "aria-selected": tensor === chosen, click: () => choose(tensor) };
    return html("tr", attributes, cellsOf(tensor));
  };
  const extendTo = (length) => fill(body, {}, listed.slice(body.rows.length, length).map(row));
  const refresh = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    listed = ordered.filter((tensor) => {
      const isWanted = !failingOnly.checked || tensor.verdict !== "pass";
      return isWanted && matches(tensor, words);
    });
    tally.value = `${count(listed.length)} of ${count(tensors.length)}`;
    noMatch.hidden = listed.length > 0;
    noMatch.textContent = listed.length > 0 ? "" : whyNone(search.value, failingOnly.checked);
    body.replaceChildren();
    extendTo(ROWS_AT_ONCE);
    scroller.scrollTop = 0;
    current = -1;
  };

  const heading = (column) => {
    const sort = (event) => {
      const usual = column.kind === "number" ? "descending" : "ascending";
      const other = usual === "ascending" ? "descending" : "ascending";
      const order = cell.ariaSort === usual ? other : usual;
      for (const sibling of cell.parentNode.children) sibling.ariaSort = null;
      cell.ariaSort = order;
      ordered = sorted(tensors, column, order === "ascending" ? 1 : -1);
      refresh();
      // Whoever sorts by the keyboard stays on the heading, to be able to reverse the order.
      if (!event.target.matches(":focus-visible")) scroller.focus({ preventScroll: true });
    };
    const cell = html("th", { class: column.kind }, html("button", { click: sort }, column.title));
    return cell;
  };
  const scroll = () => {
    const isNearEnd = scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight;
    if (isNearEnd) extendTo(body.rows.length + ROWS_AT_ONCE);
  };
  const keydown = (event) => {
    const isOnHeading = head.contains(event.target);
    const places = { ArrowDown: current + 1, ArrowUp: current - 1, Enter: Math.max(current, 0) };
    const next = listed[places[event.key]];
    if (!next || event.isComposing || (isOnHeading && event.key === "Enter")) return;
    event.preventDefault();
    if (isOnHeading) scroller.focus({ preventScroll: true });
    choose(next);
  };

  const hint = "Filter by name, verdict, finding or type";
  const search = html("input", { type: "search", placeholder: hint, input: refresh });
  const failingOnly = html("input", { type: "checkbox", change: refresh });
  const head = html("thead", {}, html("tr", {}, COLUMNS.map(heading)));
  const longest = extremes(tensors.map(({ name }) => name.length))[1];
  const style = `--name-length: ${Math.min(longest, NAME_LENGTH)}`;
  const table = html("table", { style }, head, body);
  const scroller = html("div", { class: "scroller", tabindex: 0, scroll }, table, noMatch);
  const controls = html(
    "nav",
    {},
    html("h3", {}, "Tensors"),
    search,
    html("label", {}, failingOnly, "Failing only"),
    tally,
  );
  refresh();
  return {
    element: html("section", { class: "card tensors", keydown }, controls, scroller),
    /** Takes the height that the window has left, with `below` kept for what follows. */
    fit(below) {
      const left = windowHeight() - scrollY - scroller.getBoundingClientRect().top - below;
      const least = Math.max(0.3 * windowHeight(), 240);
      scroller.style.maxHeight = `${Math.min(Math.max(left, least), TALLEST_TABLE)}px`;
    },
    filter(text) {
      [search.value, failingOnly.checked] = [text, false];
      refresh();
      search.focus();
    },
    show(tensor) {
      chosen = tensor;
      body.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
      current = listed.indexOf(tensor);
      if (current < 0) return;
      extendTo(current + ROWS_AT_ONCE);
      const { offsetTop, offsetHeight } = fill(body.rows[current], { "aria-selected": true }, []);
      const top = offsetTop - head.offsetHeight;
      const isHidden =
        top < scroller.scrollTop ||
        offsetTop + offsetHeight > scroller.scrollTop + scroller.clientHeight;
      if (isHidden) scroller.scrollTop = top - 2 * offsetHeight;
    },
  };
}

function whyNone(filter, isFailingOnly) {
  if (filter.trim() === "") return "No tensor fails.";
  return `No ${isFailingOnly ? "failing " : ""}tensor matches “${filter.trim()}”.`;
}
