// The page's state lives in its address, so that a link, a reload and Back all show the same thing.
const views = [];

function state() {
  return new URLSearchParams(location.hash.slice(1));
}

function addressWith(changes) {
  const next = state();
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  return `#${next}`;
}

function navigate(changes, replace = false) {
  history[replace ? "replaceState" : "pushState"](null, "", addressWith(changes));
  views.forEach((draw) => draw());
}

// Offers these options in a menu, and returns the position of the one that the address names, or else of `usual`.
function choice(id, labels, usual = 0) {
  const menu = document.getElementById(id), named = labels.indexOf(state().get(id));
  if (JSON.stringify([...menu.options].map((option) => option.value)) !== JSON.stringify(labels)) {
    menu.replaceChildren(...labels.map((label) => new Option(label, label)));
  }
  return (menu.selectedIndex = named < 0 ? usual : named);
}

function typed(id) {
  const field = document.getElementById(id), text = state().get(id) ?? "";
  if (field.value !== text) field.value = text;
  return text;
}

function followAddress() {
  for (const control of document.querySelectorAll(".controls select, .controls input")) {
    const at = control.closest("section").id === "rollouts" ? "groups" : "episodes";
    const goesOnTyping = () => control.type === "search" && state().has(control.id);
    control.oninput = () => navigate({ at, [control.id]: control.value }, goesOnTyping());
  }
  const scroll = () => document.getElementById(state().get("at"))?.scrollIntoView();
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      event.preventDefault();
      navigate({ at: link.hash.slice(1) });
      scroll();
    };
  }
  onpopstate = () => views.forEach((draw) => draw());
  onhashchange = scroll;
  onpopstate();
  scroll();
}
