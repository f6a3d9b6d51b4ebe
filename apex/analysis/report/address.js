// The page's state lives in its address, so that a link, a reload and Back all show the same thing.
const views = [];
let typing = null;

function state() {
  return new URLSearchParams(location.hash.slice(1));
}

function addressWith(changes) {
  const next = state();
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  return `#${next}`;
}

// Each entry of the history also holds how far the page and its lists were scrolled, which Back and a reload restore.
function rememberPlace() {
  const lists = Object.fromEntries([...document.querySelectorAll(".list")].map((list) => [list.id, list.scrollTop]));
  history.replaceState({ page: scrollY, lists }, "");
}

function restorePlace({ page, lists }) {
  for (const [id, top] of Object.entries(lists)) document.getElementById(id)?.scrollTo(0, top);
  scrollTo(0, page);
}

function navigate(changes, replace = false) {
  typing = null;
  rememberPlace();
  history[replace ? "replaceState" : "pushState"](null, "", addressWith(changes));
  views.forEach((draw) => draw());
  rememberPlace();
}

// Scrolls to the section that the address names. The focus goes to its heading, or to the question that a link chose.
function arrive(toQuestion) {
  const section = document.getElementById(state().get("at"));
  const question = toQuestion ? section?.querySelector(".detail.named") : null;
  section?.scrollIntoView();
  if (question?.getBoundingClientRect().top > innerHeight / 2) question.scrollIntoView();
  (question ?? section?.querySelector("h2, h3"))?.focus({ preventScroll: true });
}

// One search is one entry of the history. Enter, leaving the field, and deleting or replacing its text begin another.
function search(field, at) {
  const text = field.value, before = typing?.field === field ? typing : null, earlier = before?.text ?? state().get(field.id) ?? "";
  const deletes = earlier.startsWith(text), grows = text.startsWith(earlier) || text.length === earlier.length + 1;
  navigate({ at, [field.id]: text }, Boolean(before) && (grows || (deletes && before.deletes)));
  typing = { field, text, deletes };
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
    const at = control.closest("#groups, #episodes").id;
    control.oninput = () => (control.type === "search" ? search(control, at) : navigate({ at, [control.id]: control.value }));
    control.onchange = () => (typing = null);
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      navigate({ at: link.hash.slice(1) });
      arrive(false);
      rememberPlace();
    };
  }
  let resting;
  addEventListener("scroll", () => {
    clearTimeout(resting);
    resting = setTimeout(rememberPlace, 150);
  }, { capture: true });
  history.scrollRestoration = "manual";
  onpopstate = (event) => {
    const place = history.state;
    if (/^#\w+$/.test(location.hash)) history.replaceState(place, "", `#at=${location.hash.slice(1)}`);
    typing = null;
    views.forEach((draw) => draw());
    if (!place || !event) arrive(true);
    if (place) restorePlace(place);
  };
  onpopstate();
}
