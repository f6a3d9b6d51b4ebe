// The list of questions that both browsers have, and the search that narrows it.
const PAGE = 100;

function searchable(...parts) {
  return parts.flat(9).filter(Boolean).join("\n").normalize("NFKC").toLowerCase().replace(/[^\S\n]{2,}|\t/g, " ");
}

// Returns the items of which some text holds the phrase. If none does and it is not in quotes, those that hold all its words.
function matching(items, query, textsOf) {
  const holds = (item, words) => textsOf(item).some((text) => text.includes(words));
  const phrase = searchable(query).trim(), bare = phrase.replace(/^["“](.*)["”]$/, "$1");
  const exact = bare ? items.filter((item) => holds(item, bare)) : items;
  if (exact.length || bare !== phrase) return [exact, ""];
  const loose = items.filter((item) => bare.split(" ").every((word) => holds(item, word)));
  return [loose, loose.length ? " None has the phrase, so these have its words." : ""];
}

// Shows a page of the items as links, and the chosen one in full. The address names that one under `key`.
function showList(name, { items, key, at, idOf, labelOf, viewOf, count }) {
  const list = document.getElementById(`${name}-list`), detail = document.getElementById(`${name}-detail`);
  const hadFocus = list.contains(document.activeElement), scrolled = list.scrollTop;
  const chosen = Math.max(0, items.findIndex((item) => idOf(item) === state().get(key))), start = chosen - (chosen % PAGE);
  const isHidden = items.length && state().has(key) && idOf(items[chosen]) !== state().get(key);
  const change = (position) => ({ at, [key]: idOf(items[position]) });

  function link(position, ...label) {
    const element = make("a", "", label);
    element.href = addressWith(change(position));
    element.tabIndex = position === chosen ? 0 : -1;
    element.ariaCurrent = String(position === chosen);
    element.onclick = (event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      navigate(change(position));
    };
    return element;
  }

  const links = items.slice(start, start + PAGE).map((item, i) => link(start + i, labelOf(item)));
  const before = start ? [link(start - 1, `↑ ${start} before these`)] : [];
  const after = start + PAGE < items.length ? [link(start + PAGE, `↓ ${items.length - start - PAGE} more`)] : [];
  list.replaceChildren(...before, ...links, ...after);
  list.onkeydown = (event) => {
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, Home: -Infinity, End: Infinity };
    if (!(event.key in moves)) return;
    event.preventDefault();
    navigate(change(Math.min(Math.max(chosen + moves[event.key], 0), items.length - 1)), true);
  };
  document.getElementById(`${name}-count`).textContent = count + (isHidden ? " The one in the address is not among them." : "");
  detail.replaceChildren(...(items.length ? viewOf(items[chosen]) : [make("p", "note", "No question meets these filters.")]));
  detail.classList.toggle("named", state().has(key));
  if (!items.length) return;
  const current = links[chosen - start], choiceNow = JSON.stringify([idOf(items[chosen]), chosen, items.length]);
  const inView = Math.min(current.offsetTop, Math.max(scrolled, current.offsetTop + current.offsetHeight - list.clientHeight));
  list.scrollTop = list.dataset.choice === choiceNow ? scrolled : inView;
  list.dataset.choice = choiceNow;
  if (hadFocus) current.focus({ preventScroll: true });
}
