/** The page follows the system's color scheme until the user chooses one. */

export function restoreTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

export function toggleTheme(): void {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.setItem("theme", (localStorage.getItem("theme") ?? systemTheme) === "dark" ? "light" : "dark");
  restoreTheme();
}
