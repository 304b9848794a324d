// SPDX-License-Identifier: LGPL-2.1-or-later

// Divides a rectangle into tiles of given areas that are as nearly square as it can easily make them. This is the
// "squarified treemap" of Bruls, Huizing and van Wijk.

/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */

/** @param {number[]} values */
export const sum = values => values.reduce((total, value) => total + value, 0);

/**
 * The worst ratio of length to breadth among tiles that lie in one row along a side.
 * @param {number[]} areas
 * @param {number} side
 */
function worstRatio(areas, side) {
    const squaredDepth = (sum(areas) / side) ** 2;

    return Math.max(...areas.map(area => Math.max(squaredDepth / area, area / squaredDepth)));
}

/**
 * @param {number[]} weights Positive, and the largest first.
 * @param {Rectangle} whole
 * @returns {Rectangle[]} A tile for each weight.
 */
export function treemap(weights, whole) {
    const scale = (whole.width * whole.height) / sum(weights);
    const areas = weights.map(weight => weight * scale);
    const tiles = [];
    let { x, y, width, height } = whole;

    while (areas.length > 0) {
        const side = Math.min(width, height);
        const row = areas.splice(0, 1);

        while (areas.length > 0 && worstRatio([...row, areas[0]], side) <= worstRatio(row, side))
            row.push(...areas.splice(0, 1));

        const depth = sum(row) / side;
        const upright = width >= height;
        let offset = 0;

        for (const length of row.map(area => area / depth)) {
            tiles.push(upright ? { x, y: y + offset, width: depth, height: length }
                : { x: x + offset, y, width: length, height: depth });
            offset += length;
        }
        if (upright) [x, width] = [x + depth, width - depth];
        else [y, height] = [y + depth, height - depth];
    }
    return tiles;
}
