const body = document.querySelector("tbody");
const headings = [...document.getElementById("columns").cells];

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = (a, b) => column ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent);
  body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
}));

document.getElementById("filter").addEventListener("input", ({ target }) => {
  const wanted = target.value.toLowerCase();
  for (const row of body.rows) {
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
    document.querySelector(row.querySelector("a").hash).hidden = row.hidden;
  }
});

// A link to a shader opens it.
const reveal = (hash) => document.getElementById(hash.slice(1))?.setAttribute("open", "");
body.addEventListener("click", ({ target }) => target.hash && reveal(target.hash));
if (location.hash) reveal(location.hash);
