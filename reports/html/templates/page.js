// Searching and sorting the rules. Without this script, the page simply lists them all.
for (const rules of document.querySelectorAll(".rules")) {
  const FIRST = 20;
  const table = rules.querySelector("table"), search = rules.querySelector("input");
  const more = rules.querySelector(".more"), heads = [...table.tHead.rows[0].cells];
  const texts = new Map([...table.tBodies].map(rule => [rule, rule.textContent.toLowerCase()]));
  let limit = FIRST;

  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    let found = 0;
    for (const rule of table.tBodies) {
      rule.hidden = !words.every(word => texts.get(rule).includes(word)) || ++found > limit;
    }
    rules.querySelector("output").value = `${Math.min(found, limit)} of ${texts.size} shown`;
    more.textContent = `Show ${found - limit} more`;
    more.hidden = found <= limit;
  };

  const sort = (head, column) => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    const order = (one, other) => one.dataset.order
      ? one.dataset.order - other.dataset.order
      : one.textContent.localeCompare(other.textContent, undefined, { numeric: true });
    table.append(...[...texts.keys()].sort((a, b) => sign * order(a.rows[0].cells[column], b.rows[0].cells[column])));
    for (const each of heads) each.ariaSort = each !== head ? null : sign > 0 ? "ascending" : "descending";
    show();
  };

  heads.forEach((head, column) => {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: head.textContent });
    button.addEventListener("click", () => sort(head, column));
    head.replaceChildren(button);
  });
  heads[0].ariaSort = "ascending";
  search.addEventListener("input", show);
  more.addEventListener("click", () => { limit = Infinity; show(); search.focus({ preventScroll: true }); });
  rules.querySelector(".tools").hidden = false;
  show();
}

// A table that is wider than the screen scrolls, and must then be within reach of the keyboard.
const watcher = new ResizeObserver(entries => {
  for (const { target } of entries) target.tabIndex = target.scrollWidth > target.clientWidth ? 0 : -1;
});
document.querySelectorAll(".scroll").forEach(frame => watcher.observe(frame));

// In a notebook's frame, a link to a section would load the notebook's own address.
for (const link of location.href === "about:srcdoc" ? document.querySelectorAll("nav a") : []) {
  link.addEventListener("click", event => {
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}
