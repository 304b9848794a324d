// SPDX-License-Identifier: LGPL-2.1-or-later

// Views describe their elements with h(), and patch() makes the document match. It keeps the elements that are still
// wanted, so that the focus, a selection and what the user has typed survive each update. A string always becomes a
// text node or an attribute's value, and is never parsed as HTML.

/**
 * @typedef {Record<string, any>} Props Attributes. `key` tells apart the items of a list, `onclick` and the like are
 * handlers, and `style` is an object, since Cockpit's content security policy forbids the attribute.
 * @typedef {{tag: string, props: Props, children: Content[]}} Description
 * @typedef {Description | string | number | boolean | null | undefined | ContentList} Content
 * @typedef {Content[]} ContentList
 */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
// The user changes these, so they are compared with the element and not with the last description.
const LIVE_PROPERTIES = ["value", "checked"];

/** @type {WeakMap<Node, {id: string, props: Props}>} */
const drawn = new WeakMap();

/** @type {(tag: string, props?: Props | null, ...children: Content[]) => Description} */
export const h = (tag, props, ...children) => ({ tag, props: props ?? {}, children });

/**
 * Gives each item an id from its key or its place. An item that is left out, as false or "", keeps its place.
 * @param {Content[]} contents
 * @returns {[string, Description | string][]}
 */
function flatten(contents, prefix = "") {
    return contents.flatMap((content, i) => {
        if (Array.isArray(content)) return flatten(content, `${prefix}${i}/`);
        if (typeof content === "boolean" || content === null || content === undefined || content === "") return [];
        if (typeof content !== "object") return [[`${prefix}${i}`, String(content)]];
        return [[`${prefix}${content.props.key ?? i}<${content.tag}`, content]];
    });
}

/**
 * @param {any} element
 * @param {Props} before
 * @param {Props} after
 */
function setProps(element, before, after) {
    for (const name of Object.keys({ ...before, ...after })) {
        const value = after[name];

        if (name === "style") {
            for (const property of Object.keys({ ...before.style, ...value }))
                element.style.setProperty(property, value?.[property] ?? "");
        } else if (name.startsWith("on")) {
            element[name] = value ?? null;
        } else if (LIVE_PROPERTIES.includes(name) && element.tagName !== "OPTION") {
            if (element[name] !== value) element[name] = value;
        } else if (name !== "key" && value !== before[name]) {
            if (value === false || value === null || value === undefined) element.removeAttribute(name);
            else element.setAttribute(name, value === true ? "" : value);
        }
    }
}

/**
 * @param {Element} parent
 * @param {Description | string} item
 */
function create(parent, item) {
    if (typeof item === "string") return document.createTextNode("");
    if (item.tag === "svg" || parent.namespaceURI === SVG_NAMESPACE)
        return document.createElementNS(SVG_NAMESPACE, item.tag);
    return document.createElement(item.tag);
}

/**
 * @param {Element} parent
 * @param {...Content} contents
 */
export function patch(parent, ...contents) {
    const wanted = new Map(flatten(contents));
    const kept = new Map();

    // Removing first means that no node has to be moved past a stale one. A node that is moved loses the focus.
    for (const node of [...parent.childNodes]) {
        const id = drawn.get(node)?.id ?? "";

        if (wanted.has(id)) kept.set(id, node);
        else node.remove();
    }

    let next = parent.firstChild;
    for (const [id, item] of wanted) {
        const node = kept.get(id) ?? create(parent, item);

        if (node === next) next = node.nextSibling;
        else parent.insertBefore(node, next);

        if (typeof item === "string") {
            if (node.data !== item) node.data = item;
        } else {
            patch(node, ...item.children); // first, since a select's value needs its options
            setProps(node, drawn.get(node)?.props ?? {}, item.props);
        }
        drawn.set(node, { id, props: typeof item === "string" ? {} : item.props });
    }
}

let draw = () => {};
let drawingIsDue = false;

/** @param {() => void} drawAll Draws the whole page. */
export function onRedraw(drawAll) {
    draw = drawAll;
}

/** Has the page drawn before the next frame, once, however often this is called. */
export function redraw() {
    if (drawingIsDue) return;

    drawingIsDue = true;
    requestAnimationFrame(() => {
        drawingIsDue = false;
        draw();
    });
}
