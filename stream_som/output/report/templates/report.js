// Lets a reader explore the map. Text from the log only ever enters the page as text nodes.
(() => {
  "use strict";
  const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const cells = () => JSON.parse(one(".explorer").dataset.cells);
  const copies = (card, selector) => [...card.querySelectorAll(selector)].map((part) => part.cloneNode(true));
  const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

  let choice = {}; // nothing, a {cell}, or a {segment}

  function element(tag, ...children) {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  }

  function pageItem([path, title]) {
    const folders = path.split("/").flatMap((folder) => ["/", element("bdi", folder)]).slice(1);
    const address = element("bdi", ...folders); // so that right-to-left folders keep their order
    address.dir = "ltr";
    return title ? element("li", element("bdi", title), element("small", address)) : element("li", address);
  }

  function describeCell(cell, map, card) {
    const total = map.visitors.reduce((sum, count) => sum + count, 0);
    const visitors = map.visitors[cell];
    const share = (100 * visitors / (total || 1)).toFixed(1);
    const place = `row ${Math.floor(cell / map.cols)}, column ${cell % map.cols}`;
    const pages = map.leading[cell].map((page) => pageItem(map.pages[page]));
    return [
      element("p", `Cell ${cell} (${place}) holds `, element("b", counted(visitors, "visitor")), `, ${share}% of all.`),
      ...(pages.length
        ? [element("p", "Pages that bring a visitor here:"), element("ol", ...pages)]
        : [element("p", "No single page leads here. Its audience as a whole reads:"), ...copies(card, ".pages")]),
    ];
  }

  function show() {
    if (!one(".explorer")) return;
    const map = cells();
    const segment = choice.segment ?? map.segments[choice.cell];
    const card = one(`#audience-${segment}`);
    for (const cell of all("[data-cell]")) cell.classList.toggle("chosen", +cell.dataset.cell === choice.cell);
    for (const area of all("#sheet [data-area]")) {
      area.classList.toggle("faded", Boolean(card) && "segment" in choice && +area.dataset.area !== segment);
    }
    for (const button of all("[data-segment]")) button.ariaPressed = +button.dataset.segment === choice.segment;
    if (!card) return one("#chosen").replaceChildren(element("p", "No cell or audience is chosen."));
    const link = element("a", "More about this audience");
    link.href = `#${card.id}`;
    const details = "cell" in choice ? describeCell(choice.cell, map, card) : copies(card, "h3 + p, .pages");
    one("#chosen").replaceChildren(...copies(card, "h3"), ...details, element("p", link));
  }

  function choose(next) {
    choice = next;
    show();
  }

  function busiestCell() {
    const { visitors } = cells();
    return visitors.reduce((best, count, cell) => (count > visitors[best] ? cell : best), 0);
  }

  function moved(cell, [down, across]) {
    const { cols, segments } = cells();
    const row = Math.floor(cell / cols) + down, col = (cell % cols) + across;
    return row >= 0 && col >= 0 && col < cols && row * cols < segments.length ? row * cols + col : cell;
  }

  document.addEventListener("click", ({ target }) => {
    const { cell, segment } = target.closest("[data-cell], [data-segment]")?.dataset ?? {};
    if (cell) choose({ cell: +cell });
    if (segment) {
      choose(choice.segment === +segment ? {} : { segment: +segment });
      one("#chosen").scrollIntoView({ block: "nearest" });
    }
  });

  document.addEventListener("keydown", (event) => {
    if (event.target.id !== "sheet" || !(event.key in STEPS) || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose({ cell: "cell" in choice ? moved(choice.cell, STEPS[event.key]) : busiestCell() });
  });

  document.addEventListener("DOMContentLoaded", () => one(".explorer") && choose({ cell: busiestCell() }));

  // For the live page: swap in a newer report, and keep the reader's place in it.
  window.showReport = (html) => {
    const focused = document.activeElement.id, open = all("#report details[open]").map((part) => part.id);
    one("#report").replaceWith(new DOMParser().parseFromString(html, "text/html").querySelector("#report"));
    for (const part of all("#report details")) part.open = open.includes(part.id);
    document.getElementById(focused)?.focus({ preventScroll: true });
    show();
  };
})();
