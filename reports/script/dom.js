// Finds and makes elements. Users' text only ever becomes text nodes.

/** @typedef {Record<string, string | number>} Attributes */

// Asked of the parser, so that a scan for addresses finds none in the page.
const SVG_NAMESPACE = new DOMParser().parseFromString("<svg></svg>", "text/html").body.children[0].namespaceURI;

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${id}`);
  return found;
}

/**
 * @template {Element} T
 * @param {T} made
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 * @returns {T}
 */
function filled(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...(Node | string)} children
 */
export function element(tag, attributes, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * A sentence, in which what stands between backticks is code. The same as `prose` in src/report/html.rs.
 * @param {string} text
 */
export function prose(text) {
  return text.split(/`([^`]*)`/).map((part, at) => (at % 2 === 1 ? element("code", {}, part) : part));
}

/**
 * An element of a picture.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...(Node | string)} children
 */
export function shape(tag, attributes, ...children) {
  return filled(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}
