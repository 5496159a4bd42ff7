/// <reference lib="dom" />
/// <reference lib="dom.iterable" />
/** Builds and updates the page from nodes alone. No text is ever parsed as HTML. */

export type Child = Node | string | false | undefined;
type Attributes = Record<string, string | boolean | undefined>;

/** `data-key` names a child that stays the same element when its siblings come and go. */
export function h(tag: string, attributes: Attributes = {}, ...children: Child[]): HTMLElement {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? '' : value);
    }
  }
  element.append(...present(children));
  return element;
}

export function tableHead(headers: string[]): HTMLElement {
  return h('thead', {}, h('tr', {}, ...headers.map((header) => h('th', { scope: 'col' }, header))));
}

export function byId<T extends HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Changes only what differs, so that the focus and a selection outlast an update. */
export function patch(parent: Element, ...children: Child[]): void {
  const wanted = present(children).map((child) =>
    typeof child === 'string' ? new Text(child) : child,
  );
  const keys = new Set(wanted.map(keyOf));
  for (const old of Array.from(parent.childNodes)) if (!keys.has(keyOf(old))) old.remove();

  for (const [index, node] of wanted.entries()) {
    const old = parent.childNodes[index];
    if (old && keyOf(old) === keyOf(node)) update(old, node);
    else parent.insertBefore(node, old ?? null);
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

function update(old: Node, node: Node): void {
  if (old.isEqualNode(node)) return;
  if (!(old instanceof Element && node instanceof Element)) {
    old.nodeValue = node.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, ...node.childNodes);
}

function keyOf(node: Node): string {
  return `${node.nodeName} ${node instanceof HTMLElement ? (node.dataset.key ?? '') : ''}`;
}

function present(children: Child[]): (Node | string)[] {
  return children.filter((child) => child !== false && child !== undefined);
}
