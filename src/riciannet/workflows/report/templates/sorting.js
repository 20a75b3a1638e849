// A heading sorts the rows by its column: by the cells' numbers where they have them, and empty cells last.
const headings = [...document.querySelectorAll("th")], body = document.querySelector("tbody");
const byText = new Intl.Collator(undefined, { numeric: true }).compare;
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headings.forEach(other => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const cells = [...body.rows].map(row => row.cells[column]);
  cells.sort((a, b) => !a.textContent - !b.textContent
    || sign * (a.dataset.key ? a.dataset.key - b.dataset.key : byText(a.textContent, b.textContent)));
  cells.forEach(cell => body.append(cell.parentNode));
}));
