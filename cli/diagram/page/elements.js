// Making elements. Strings become text nodes and are never parsed, so users' names stay text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(attributes, action, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

// Classes for the colours of page.css, by operator or kind of step. The first that matches wins.
const FAMILIES = [
  ["control", /^(if|loop|scan)$|registers/i],
  ["layer", /conv|gemm|matmul|einsum|attention|lstm|gru|rnn|recurrent|^integer|external/i],
  ["layer", /tree|svm|classifier|regressor/i],
  ["reduction", /pool|reduce|norm|softmax|^arg|sort|topk|nms|suppression|prefix|cumsum|[fdt]ft/i],
  ["movement", /copy|pack|shape|squeeze|flatten|transpose|concat|split|slice|pad|tile|expand/i],
  ["movement", /gather|scatter|compact|res(ample|ize)|upsample|identity|space|range/i],
];

function familyOf(box) {
  if (box.role !== "node" && box.role !== "step") return "port";
  return FAMILIES.find(([, pattern]) => pattern.test(box.title))?.[0] ?? "arithmetic";
}
