// SPDX-License-Identifier: LGPL-2.1-or-later

// Answers that only one screen needs. A view asks for one each time that it is drawn, and it is kept current for as
// long as the view goes on asking.

import { redraw } from "../ui/dom.js";
import { messageOf } from "./client.js";

const FORGET_MSEC = 60000;
const RETRY_MSEC = 3000;

/**
 * @template T
 * @typedef {{value: T | null, error: string}} Answer A value is kept when a later reading fails.
 */

/** @type {Map<string, Answer<any> & {dueMsec: number, askedMsec: number}>} */
const answers = new Map();

/**
 * @template T
 * @param {unknown[]} key Names the answer, with all that it depends on.
 * @param {number | ((value: T) => number)} everyMsec The time between readings, which may depend on the last.
 * @param {() => Promise<T>} read
 * @returns {Answer<T>}
 */
export function polled(key, everyMsec, read) {
    const now = performance.now();
    const waitAfter = typeof everyMsec === "number" ? () => everyMsec : everyMsec;
    const id = JSON.stringify(key);
    const answer = answers.get(id) ?? { value: null, error: "", dueMsec: 0, askedMsec: now };

    answer.askedMsec = now;
    answers.set(id, answer);
    for (const [otherId, other] of answers) {
        if (other.askedMsec < now - FORGET_MSEC) answers.delete(otherId);
    }

    if (answer.dueMsec <= now) {
        answer.dueMsec = Infinity;
        read()
            .then(value => ({ value, error: "", waitMsec: waitAfter(value) }))
            .catch(error => ({ value: answer.value, error: messageOf(error), waitMsec: RETRY_MSEC }))
            .then(({ value, error, waitMsec }) => {
                // An expire() during the reading has set an earlier time, which stays.
                answer.dueMsec = Math.min(answer.dueMsec, performance.now() + waitMsec);
                Object.assign(answer, { value, error });
                redraw();
            });
    }
    return answer;
}

/** Has every answer read again, as after a change that the user has made. */
export function expireAnswers() {
    for (const answer of answers.values()) answer.dueMsec = 0;
}
