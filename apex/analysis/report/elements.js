// Builds the page's elements. All text enters the page as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.flat(3).filter((child) => child !== null));
  return element;
}

function chips(values, format = (value) => value.toFixed(2)) {
  const known = Object.entries(values ?? {}).filter(([, value]) => value !== null && value !== undefined);
  return known.map(([name, value]) => make("span", "chip", `${name} ${format(value)}`));
}
