// What every page's script starts with: the theme, and tables that sort.

const byId = (id) => document.getElementById(id);

/** Reads a setting, or with a value writes it. A browser may deny storage, as some do to files. */
function remembered(name, value) {
  try {
    if (value !== undefined) localStorage.setItem(`perflow-${name}`, value);
    return localStorage.getItem(`perflow-${name}`);
  } catch {
    return null;
  }
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  byId("theme").setAttribute("aria-pressed", theme === "dark");
  dispatchEvent(new Event("themechange"));
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const restoreTheme = () => setTheme(remembered("theme") ?? (prefersDark.matches ? "dark" : "light"));
restoreTheme();
prefersDark.addEventListener("change", restoreTheme);
addEventListener("pageshow", (event) => event.persisted && restoreTheme());
byId("theme").addEventListener("click", () => {
  const theme = byId("theme").getAttribute("aria-pressed") === "true" ? "light" : "dark";
  remembered("theme", theme);
  setTheme(theme);
});

// With this, refused.js can mend a bookmark that has an earlier server's token.
if (document.body.dataset.served !== undefined) remembered("folder", new URL(".", location).pathname);

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const isNumber = header.classList.contains("number");
  const was = header.getAttribute("aria-sort");
  const isDescending = was ? was === "ascending" : isNumber;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
  const key = (row) => {
    const cell = row.cells[header.cellIndex];
    return cell.dataset.value ?? cell.dataset.text ?? cell.textContent;
  };
  const order = (a, b) => (isNumber ? key(a) - key(b) : key(a).localeCompare(key(b)));
  body.append(...[...body.rows].sort((a, b) => (isDescending ? order(b, a) : order(a, b))));
  header.closest(".scroll").scrollTop = 0;
}

for (const button of document.querySelectorAll(".sortable th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
