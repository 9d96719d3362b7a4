const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
// In a notebook the page is a frame with no address and no history of its own.
const hasAddress = location.protocol !== "about:";

/**
 * Record the reader's place, so that it survives Back and reload.
 * `linked` goes into the address, and `extra` only into the history. A `step` is one that Back undoes.
 */
function remember(linked, { extra = {}, step = false } = {}) {
  if (!hasAddress) return;
  const address = new URL(location);
  address.hash = new URLSearchParams(Object.entries(linked).filter(([, value]) => value !== ""));
  const theme = document.documentElement.style.colorScheme;
  history[step ? "pushState" : "replaceState"]({ ...extra, theme }, "", address);
}

/** Call `restore` with the recorded place: now, and whenever the reader goes to another. */
function restoreWith(restore) {
  const recall = () => restore({ ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))), ...history.state });
  addEventListener("popstate", recall);
  recall();
}

document.documentElement.style.colorScheme = history.state?.theme ?? "";
byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  if (hasAddress) history.replaceState({ ...history.state, theme: style.colorScheme }, "");
};
