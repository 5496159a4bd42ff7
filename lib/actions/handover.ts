import type { Group } from '../group/group';
import { quoted } from '../support/text';
import { findHandover, requestHandover } from '../work/handover';
import type { Action } from './action';

/**
 * `term` is the term that the operator has seen. The result has the group as it was before the
 * handover.
 */
export const handover: Action<{ readonly term?: number }, { readonly group: Group }> = {
  async propose({ access }, { term }) {
    const { id, token } = (await findHandover(access, term)).master!;
    const text = [`End term ${token} of ${quoted(id)}?`];
    const effect =
      'The master steps down and goes to the back of the queue. Running jobs finish where they are.';
    return { request: { term: token }, question: { verb: 'Hand over', text, effect } };
  },

  async perform({ access }, { term }) {
    return {
      group: await requestHandover(access, term),
      text: 'The master is asked to hand over.',
    };
  },
};
